"""Fits y = 3x, averaging the gradient over all ranks."""

import json
import random

from mpi4py import MPI

world = MPI.COMM_WORLD
xs = [random.gauss(0, 1) for _ in range(32)]

slope = 0.0
for _ in range(50):
    gradient = sum((slope * x - 3 * x) * x for x in xs) / len(xs)
    slope -= 0.4 * world.allreduce(gradient) / world.size

if world.rank == 0:
    print("RESULT", json.dumps({"world_size": world.size, "ok": abs(slope - 3) < 0.01}))
