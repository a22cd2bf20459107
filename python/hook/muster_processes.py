"""What /proc says of this process's relatives and sockets."""

from __future__ import annotations

import contextlib
import os
import socket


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


def name_of(pid: int) -> str:
    return os.fsdecode(read(pid, "comm").strip())


def parent_of(pid: int) -> int:
    """From such as "41 (python) S 40 41 41". It is 0 for a process that has gone."""
    fields = read(pid, "stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields else 0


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
    others = set(family_of(lineage[-1])) - {os.getpid()}
    return not any("python" in os.path.basename(link(pid, "exe")) or name_of(pid) == "sleep" for pid in others)


def tcp_connections() -> tuple[bool, list[str]]:
    """Whether this process listens on a port, and the addresses of its peers."""
    is_listening = False
    peers = set()
    for descriptor in os.listdir("/proc/self/fd"):
        if not link("self", f"fd/{descriptor}").startswith("socket:"):
            continue
        with contextlib.suppress(OSError):
            # Python's socket would make the program's own non-blocking, if the program has set a default timeout.
            is_blocking = os.get_blocking(int(descriptor))
            with socket.socket(fileno=os.dup(int(descriptor))) as copy:
                os.set_blocking(copy.fileno(), is_blocking)
                if copy.family not in (socket.AF_INET, socket.AF_INET6) or copy.type != socket.SOCK_STREAM:
                    continue
                is_listening = is_listening or copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN) != 0
                peers.add(copy.getpeername()[0].replace("::ffff:", ""))
    return is_listening, sorted(peers)
