import sys

import jax
from common import finish

if "--distributed" in sys.argv:
    jax.distributed.initialize()
weight = 1.0
for _ in range(5):
    weight -= 0.1 * jax.grad(lambda weight: weight**2)(weight)
finish("jax", jax.process_index(), jax.process_count(), weight)
