"""A worker that keeps a shard of a checkpoint, and notes all that it does to it in the file `ledger`.

It saves at each step, in one write. At SIGTERM it saves slowly, part by part and in place, as a large checkpoint is.
SECONDS_PER_PART is the time that each part then takes. The files `stop` and `crash-NODE` end it.
"""

import os
import signal
import sys
import time
from pathlib import Path

PARTS = 4
WIDTH = 10

asked = []
signal.signal(signal.SIGTERM, lambda *_: asked.append(True))
attempt = os.environ["MUSTER_ATTEMPT"] + ":" + os.environ["MASTER_PORT"]
rank, node = os.environ["RANK"], os.environ["NODE"]
ledger = os.open("ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
shard = os.open(f"shard-{rank}", os.O_RDWR | os.O_CREAT)
step = max(map(int, os.read(shard, PARTS * WIDTH).split()), default=0)


def note(event):
    os.write(ledger, f"{time.time()} {attempt} {node} {rank} {step} {event}\n".encode())


def write(first_part, parts):
    os.pwrite(shard, f"{step:{WIDTH}}".encode() * parts, first_part * WIDTH)
    note("wrote")


note("resumed")
print("up", os.environ["MUSTER_ATTEMPT"])
while not asked:
    if Path("stop").exists():
        sys.exit(0)
    if Path(f"crash-{node}").exists():
        Path(f"crash-{node}").unlink()
        sys.exit(3)
    step += 1
    write(0, PARTS)
    time.sleep(0.05)
step += 1
note("asked")
print("saving")
for part in range(PARTS):
    time.sleep(float(os.environ["SECONDS_PER_PART"]))
    write(part, 1)
note("saved")
