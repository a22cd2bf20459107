"""A PyTorch job in which rank 1 goes wrong as the argument says, at the line whose comment says so too."""

import ctypes
import datetime
import os
import signal
import subprocess
import sys
import threading
import time

# A short --hang-timeout must not take the imports for a hang.
starting = subprocess.Popen(["sh", "-c", "while :; do echo step 0; sleep 0.2; done"])

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

MODE = sys.argv[1]
FOR_EVER = 10**6
dist.init_process_group("gloo")
FAULT = MODE if dist.get_rank() == 1 else ""
impatient = dist.new_group(timeout=datetime.timedelta(seconds=3 if MODE in ("stall", "raise") else 600))
dist.barrier()


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if (FAULT, index) == ("loader", 5):
            time.sleep(FOR_EVER)  # loader
        return torch.ones(2)


def chatter():
    while True:
        print("all is well")
        time.sleep(0.2)


def go_wrong():
    if FAULT in ("sleep", "chatty", "stall"):
        time.sleep(FOR_EVER)  # sleep, chatty, stall
    if FAULT == "gil":
        ctypes.PyDLL(None).sleep(FOR_EVER)  # gil
    if FAULT == "stopped":
        os.kill(os.getpid(), signal.SIGSTOP)  # stopped
    if FAULT == "other-collective":
        dist.barrier(impatient)  # other-collective
    if FAULT == "crash":
        ctypes.string_at(0)  # crash
    if FAULT == "raise":
        threading.Thread(target=time.sleep, args=(FOR_EVER,)).start()
        raise ValueError("row 12 is torn")  # raise


if MODE == "chatty":
    threading.Thread(target=chatter, daemon=True).start()
for step, batch in enumerate(torch.utils.data.DataLoader(Samples(), num_workers=int(MODE == "loader"))):
    if step == 0:
        starting.kill()
    if step == 5:
        go_wrong()
    time.sleep(0.09 if FAULT == "slow" else 0.01)
    batch[0, 0] = os.path.exists("enough")
    dist.all_reduce(batch, group=impatient)
    if dist.get_rank() == 0:
        print("step", step)
    if batch[0, 0]:
        break
impatient = None  # A group that is still held keeps its threads, which can abort the exit.
dist.destroy_process_group()
