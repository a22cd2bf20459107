"""A network of its own for a test, so that no other test or program can take its ports or reach its jobs."""

import contextlib
import ctypes
import os
import subprocess

from harness import Process, run, succeeded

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


def ip(line, prefix=()):
    succeeded(run([*prefix, "ip", *line.split()]))


class Host:
    """A further network, with a cable to a switch in the test's own."""

    def __init__(self, number):
        holder = Process(["unshare", "--net", "sh", "-c", "echo ready; exec cat"]).wait_for("ready")
        self.enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        self.address = f"10.9.0.{number + 1}"
        self._cable = f"cable{number}"
        ip(f"link add {self._cable} up type veth peer name eth0 netns {holder.pid}")
        for line in ("link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up"):
            ip(line, self.enter)
        self.reconnect()

    def cut_off(self):
        """Its packets vanish, and it is not told."""
        ip(f"link set {self._cable} nomaster")

    def reconnect(self):
        ip(f"link set {self._cable} master switch")


def switched_hosts(count):
    """Call it inside loopback_only()."""
    ip("link add switch up type bridge")
    return [Host(number) for number in range(count)]
