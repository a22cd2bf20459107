"""Joins the world that its variables describe, and checks it with an all-reduce."""

import json
import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
result = {"rank": dist.get_rank(), "world_size": dist.get_world_size(), "sum": int(total)}
sys.stdout.write(f"RESULT {json.dumps(result)}\n")  # One write, since ranks may share a pipe.
dist.destroy_process_group()
