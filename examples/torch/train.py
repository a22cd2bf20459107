"""Fits y = 3x with DistributedDataParallel."""

import json
import os

import torch
import torch.distributed as dist
import torch.distributed.nn  # If DistributedDataParallel imports this later, it keeps the process group for ever.

device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)

for _ in range(50):
    x = torch.randn(32, 1, device=device)
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), 3 * x)
    loss.backward()
    optimizer.step()

if dist.get_rank() == 0:
    print("RESULT", json.dumps({"world_size": dist.get_world_size(), "ok": loss.item() < 1e-3}))

# Gloo's threads end only when nothing holds the group, and one that outlives the script can abort the process.
del model
dist.destroy_process_group()
