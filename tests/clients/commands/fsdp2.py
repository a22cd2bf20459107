"""FSDP2 with a distributed checkpoint, from which a second run goes on."""

import os
import sys

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from common import finish, fit, model_and_rows
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

dist.init_process_group("gloo")
model, rows = model_and_rows()
fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
if os.path.exists("checkpoint/.metadata"):
    dcp.load(state := model.state_dict(), checkpoint_id="checkpoint")
    model.load_state_dict(state)
loss = fit(model, rows)
dcp.save(model.state_dict(), checkpoint_id="checkpoint")
finish("fsdp2", dist.get_rank(), dist.get_world_size(), loss)
dist.barrier()
sys.stdout.flush()
os._exit(0)  # A mesh keeps Gloo's threads, which may abort Python's own exit.
