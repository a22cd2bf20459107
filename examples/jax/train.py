"""Fits y = 3x, averaging the gradient over all processes."""

import json

import jax
from jax.experimental.multihost_utils import process_allgather

jax.distributed.initialize()
x = jax.random.normal(jax.random.key(jax.process_index()), (32,))
gradient = jax.grad(lambda slope: ((slope * x - 3 * x) ** 2).mean())

slope = 0.0
for _ in range(50):
    slope -= 0.2 * float(process_allgather(gradient(slope)).mean())

if jax.process_index() == 0:
    print("RESULT", json.dumps({"world_size": jax.process_count(), "ok": abs(slope - 3) < 0.01}))
