"""A network of its own for a test, so that no other test or program can take its ports or reach its jobs."""

import contextlib
import ctypes
import os
import subprocess

CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result != 0:
        cause = os.strerror(ctypes.get_errno())
        raise OSError(f"cannot give the test its own network: {cause}; run it as root, or under `unshare -rn`")


@contextlib.contextmanager
def loopback_only():
    """It holds for the calling thread, and for the threads and processes that this starts within the block."""
    with open("/proc/thread-self/ns/net") as outside:
        check(libc.unshare(CLONE_NEWNET))
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], env={"PATH": "/usr/sbin:/usr/bin:/sbin"}, check=True)
            yield
        finally:
            check(libc.setns(outside.fileno(), CLONE_NEWNET))
