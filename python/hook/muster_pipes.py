"""Keeps this process's exit status where a shell would lose it, as in `python train.py | tee log`."""

from __future__ import annotations

import functools
import os
from typing import Any, NoReturn

hook: Any = globals()["hook"]  # See load in muster_hook.py.

SHELLS = ("sh", "ash", "bash", "dash", "ksh", "zsh", "busybox")


def is_in_pipeline() -> bool:
    """Whether a shell above this process has piped its output into another of that shell's children.

    After `exec > >(tee log)` the shell itself writes to that pipe, and no status is lost.
    """
    processes = hook.load("muster_processes")
    pipe = processes.link("self", "fd/1")
    if not pipe.startswith("pipe:"):
        return False
    shells = {
        pid
        for pid in processes.ancestors()
        if os.path.basename(processes.link(pid, "exe")) in SHELLS and processes.link(pid, "fd/1") != pipe
    }
    readers = (pid for pid in processes.all_pids() if processes.link(pid, "fd/0") == pipe)
    return bool(shells) and any(processes.parent_of(pid) in shells for pid in readers)


def keep_status(path: str) -> None:
    """Python's own exit handlers are not told the status, and those of the C library are.

    They run after Python has shut down, so the handler is fputc itself: it takes a number and a pointer, as a handler
    does, and writes the number to that stream.
    """
    import ctypes

    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(libc.fopen(os.fsencode(path), b"we"))
    if not stream:
        raise OSError(f"cannot write {path}")
    libc.on_exit(libc.fputc, stream)
    exit_at_once = os._exit
    pid = os.getpid()

    def keep_and_exit(status: int) -> NoReturn:
        if os.getpid() == pid:
            libc.fputc(status, stream)
            libc.fflush(stream)
        exit_at_once(status)

    os._exit = keep_and_exit


@functools.lru_cache(maxsize=None)
def keep_status_once(path: str) -> bool:
    if not is_in_pipeline():
        return False
    try:
        keep_status(path)
    except (AttributeError, ImportError, OSError):
        return False  # musl has no on_exit.
    return True


def keep_status_if_piped(folder: str) -> bool:
    return keep_status_once(f"{folder}/exit-{os.getpid()}")
