"""It spawns two workers, on localhost or with --nodes across the nodes."""

import os
import sys

import torch
import torch.distributed as dist
from common import finish, fit, model_and_rows


def work(index):
    if "--nodes" in sys.argv:
        dist.init_process_group(
            "gloo", rank=2 * int(os.environ["NODE_RANK"]) + index, world_size=2 * int(os.environ["NNODES"])
        )
    else:
        dist.init_process_group("gloo", "tcp://localhost:29612", rank=index, world_size=2)
    model, rows = model_and_rows()
    loss = fit(torch.nn.parallel.DistributedDataParallel(model), rows)
    finish("spawn", dist.get_rank(), dist.get_world_size(), loss)
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
