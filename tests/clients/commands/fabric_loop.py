"""It takes its counts from `fabric run`, or else launches as many processes as its argument says."""

import sys

from common import finish, fit, model_and_rows
from lightning.fabric import Fabric

if sys.argv[1:]:
    fabric = Fabric(accelerator="cpu", devices=int(sys.argv[1]), num_nodes=int(sys.argv[2]))
    fabric.launch()
else:
    fabric = Fabric()
model, rows = model_and_rows()
finish("fabric", fabric.global_rank, fabric.world_size, fit(fabric.setup_module(model)._forward_module, rows))
