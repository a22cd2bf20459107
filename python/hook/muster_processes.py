"""What /proc says of this process's relatives and sockets."""

from __future__ import annotations

import itertools
import os
import socket
import struct
import time

LISTENING = "0A"  # A state of TCP.


def link(pid: int | str, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def read(pid: int | str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def parent_of(pid: int) -> int:
    """From such as "41 (python) S 40 41 41". It is 0 for a process that has gone."""
    fields = read(pid, "stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields else 0


def age_of(pid: int) -> float:
    """In seconds."""
    start_column = 19  # After the name.
    ticks = int(read(pid, "stat").rpartition(b")")[2].split()[start_column])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def ancestors() -> list[int]:
    """The parent comes first."""
    pids = [os.getppid()]
    while pids[-1] > 1:
        pids.append(parent_of(pids[-1]))
    return pids


def family_of(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in all_pids():
        children.setdefault(parent_of(pid), []).append(pid)
    family = [root]
    for pid in family:
        family += children.get(pid, [])
    return family


def is_python(pid: int) -> bool:
    return "python" in os.path.basename(link(pid, "exe"))


def is_below_python(replica: int) -> bool:
    return any(map(is_python, itertools.takewhile(lambda pid: pid != replica, ancestors())))


def has_local_rank(pid: int) -> bool:
    return b"\0LOCAL_RANK=" in b"\0" + read(pid, "environ")


def is_alone_in_worker(replica: int, is_launched: bool) -> bool:
    """Whether no other process of this worker could be a rank, or be about to start one."""
    lineage = [os.getpid(), *ancestors()]
    if replica not in lineage:
        return False
    lineage = lineage[: lineage.index(replica)]
    if is_launched:
        lineage = [os.getpid(), *filter(has_local_rank, lineage[1:])]
    family = set(family_of(lineage[-1])) - {os.getpid()}
    if any(map(is_python, family)):
        return False
    # What a script runs beside this process may be a step before the next rank, unless it only reads the output.
    beside = family - set(lineage) - set(family_of(os.getpid()))
    return all(link(pid, "fd/0") == link("self", "fd/1") for pid in beside)


def address_in(word: str) -> str:
    """Makes 127.0.0.1 of 0100007F:7530. The kernel prints each four bytes as a number."""
    digits = word.partition(":")[0]
    packed = b"".join(struct.pack("=I", int(digits[at : at + 8], 16)) for at in range(0, len(digits), 8))
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed).replace("::ffff:", "")


def open_files_of(pid: int) -> set[str]:
    try:
        return {link(pid, f"fd/{descriptor}") for descriptor in os.listdir(f"/proc/{pid}/fd")}
    except OSError:
        return set()


def tcp_sockets() -> dict[str, list[str]]:
    """The addresses on which this process listens, and those of its peers.

    A connection to a process of its own, such as a logger's service, leads to no other worker.
    """
    local, remote, state, inode = 1, 2, 3, 9  # Columns of the kernel's table.
    rows = [
        line.split() for table in ("tcp", "tcp6") for line in read("self", f"net/{table}").decode().splitlines()[1:]
    ]

    def rows_of(pids: list[int]) -> list[list[str]]:
        files = {file for pid in pids for file in open_files_of(pid)}
        return [row for row in rows if f"socket:[{row[inode]}]" in files]

    own = rows_of([os.getpid()])
    ends_in_family = {(row[local], row[remote]) for row in rows_of(family_of(os.getpid()))}
    outward = [row for row in own if row[state] != LISTENING and (row[remote], row[local]) not in ends_in_family]
    return {
        "listens_on": sorted({address_in(row[local]) for row in own if row[state] == LISTENING}),
        "peers": sorted({address_in(row[remote]) for row in outward}),
    }
