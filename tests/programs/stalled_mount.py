"""Usage: stalled_mount.py FOLDER COMMAND...

Runs the command with a FUSE mount on the folder that takes every request and answers none, as a bucket's does when its
network is down. A process that has made such a request cannot even be killed.
"""

import ctypes
import os
import struct
import subprocess
import sys
import threading

LARGEST_REQUEST = 1 << 21


def swallow(device):
    while True:
        os.read(device, LARGEST_REQUEST)


folder, *command = sys.argv[1:]
os.makedirs(folder)
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
if ctypes.CDLL(None).mount(b"stalled", folder.encode(), b"fuse", 0, options.encode()) != 0:
    sys.exit("cannot mount")

# The answer to the kernel's greeting: a header, and then protocol 7.22 with no features.
request_id = os.read(device, LARGEST_REQUEST)[8:16]
greeting = struct.pack("<IIIIHHI", 7, 22, 0, 0, 1, 1, 4096)
os.write(device, struct.pack("<Ii", 16 + len(greeting), 0) + request_id + greeting)
threading.Thread(target=swallow, args=[device], daemon=True).start()

# The mount stays until the command's output has been closed, so a process that holds that open is noticed.
with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
    print("pid", process.pid, flush=True)
    for line in process.stdout:
        print(line, end="", flush=True)
sys.exit(process.returncode)
