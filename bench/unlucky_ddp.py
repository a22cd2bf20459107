"""An ordinary DDP script that saves every two seconds and resumes by itself, and to which unlucky.py does harm.

Usage: unlucky_ddp.py FOLDER STEPS [SECONDS_OF_TIMEOUT]

The variable NODE names its node. If FOLDER/crash-NODE or FOLDER/hang-NODE exists, it removes that and does so. For as
long as FOLDER/ecc-NODE exists, it fails as on a broken GPU.
"""

import datetime
import hashlib
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

folder, steps, node = Path(sys.argv[1]), int(sys.argv[2]), os.environ["NODE"]


def suffer() -> None:
    if (folder / f"ecc-{node}").exists():
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    if (folder / f"crash-{node}").exists():
        (folder / f"crash-{node}").unlink()
        os._exit(1)
    if (folder / f"hang-{node}").exists():
        (folder / f"hang-{node}").unlink()
        time.sleep(3600)


dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=float(sys.argv[3])) if sys.argv[3:] else None)
rank = dist.get_rank()
(folder / f"node-of-{rank}").write_text(node)
torch.manual_seed(0)
# One tensor, since DDP orders its buckets anew after a first step, which would change the sums' last bits on resuming.
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 10, bias=False))
optimizer = torch.optim.AdamW(model.parameters())
first, saved = 0, folder / "checkpoint.pt"
if saved.exists():
    state = torch.load(saved)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    first = state["step"]

for step in range(first, steps):
    suffer()
    torch.manual_seed(step * dist.get_world_size() + rank)
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(torch.randn(32, 64)), torch.randint(10, (32,))).backward()
    optimizer.step()
    time.sleep(0.095)  # Stands for the GPU's share of a step.
    if rank == 0 and step % 20 == 19:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
        torch.save(state, folder / f"new-{node}.pt")
        (folder / f"new-{node}.pt").replace(saved)
        with open(folder / "saves", "a") as log:
            print(step + 1, file=log)
if rank == 0:
    (folder / "weights").write_text(hashlib.sha256(repr(model.module.weight.tolist()).encode()).hexdigest())
dist.destroy_process_group()
