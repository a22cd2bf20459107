"""A DDP script that saves at every step and at SIGTERM, and resumes. It trains until the file `enough` is there.

Usage: resumable.py [SECONDS_OF_LAST_SAVE]
"""

import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

asked = []
signal.signal(signal.SIGTERM, lambda *_: asked.append(True))
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
step = 0
if Path("saved.pt").exists():
    step, weights = torch.load("saved.pt")
    model.load_state_dict(weights)
print(f"attempt {os.environ['MUSTER_ATTEMPT']} of {dist.get_world_size()} ranks resumes at {step}", flush=True)

while True:
    optimizer.zero_grad()
    model(torch.randn(8, 4)).square().mean().backward()
    optimizer.step()
    step += 1
    if dist.get_rank() == 0:
        torch.save((step, model.state_dict()), "new.pt")
        os.replace("new.pt", "saved.pt")
        Path(f"trained-{os.environ['MUSTER_ATTEMPT']}").touch()
    ends = torch.tensor([len(asked), Path("enough").exists()])
    dist.all_reduce(ends)
    if ends.any():
        break
    time.sleep(0.1)

if ends[0] and dist.get_rank() == 0:
    Path("saving").touch()
    time.sleep(float(sys.argv[1]) if sys.argv[1:] else 0)
    Path(f"whole-{os.environ['MUSTER_ATTEMPT']}").touch()
os._exit(0)
