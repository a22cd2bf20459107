"""It joins a world if it finds RANK, as nanoGPT does."""

import os
import sys

import torch
import torch.distributed as dist
from common import await_signal_if_asked, finish, fit, model_and_rows

model, rows = model_and_rows()
rank, size = 0, 1
if "RANK" in os.environ:
    print("device", os.environ["LOCAL_RANK"])
    ranks = {"rank": int(os.environ["LOCAL_RANK"])} if "--local-rank-as-rank" in sys.argv else {}
    url = "tcp://localhost:29611" if "--localhost" in sys.argv else "env://"
    dist.init_process_group(
        "gloo", url, **{"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"]), **ranks}
    )
    rank, size = dist.get_rank(), dist.get_world_size()
    model = torch.nn.parallel.DistributedDataParallel(model)
loss = fit(model, rows)
await_signal_if_asked()
if "--fail" in sys.argv:
    sys.exit(3)
finish("ddp", rank, size, loss)
if dist.is_initialized():
    del model
    dist.destroy_process_group()
