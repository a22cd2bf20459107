"""Keeps this process's exit status where a shell would lose it, as in `python train.py | tee log`."""

from __future__ import annotations

import contextlib
import functools
import getopt
import os
import re
import sys
from typing import Any

hook: Any = globals()["hook"]  # See load in muster_hook.py.

processes = hook.load("muster_processes")

SHELLS = ("sh", "ash", "bash", "dash", "ksh", "zsh", "busybox")
DESCRIPTORS_OF_SCRIPTS = (255, 10)  # Bash's, and that of the other shells.
LONGEST_SCRIPT = 1 << 20
LEAVES_EARLY = re.compile(rb"(.*/)?(head\0|e?grep\0(.*\0)?-\w*[qm])")
LOOKS_BEHIND_PIPES = re.compile(r"-\w*o\s+pipefail|setopt\s+pipe_?fail|PIPESTATUS|pipestatus")
OPTIONS_OF_TIMEOUT = ("fk:ps:v", ["foreground", "kill-after=", "preserve-status", "signal=", "verbose"])
SECONDS_BY_UNIT = {"m": 60, "h": 3600, "d": 86400}
SECONDS_FOR_REPORT = 2  # The replica counts from when it reads the report.
HAS_FALLBACK = re.compile(r"\|\|\s*(?!exit\b)\S")


def script_of(shell: int) -> str:
    """Its arguments and its file, with a line for each command and without comments."""
    text = processes.read(shell, "cmdline").replace(b"\0", b" ")
    for descriptor in DESCRIPTORS_OF_SCRIPTS:
        path = f"/proc/{shell}/fd/{descriptor}"
        if os.path.isfile(path) and os.path.getsize(path) < LONGEST_SCRIPT:
            text += b"\n" + processes.read(shell, f"fd/{descriptor}")
    return re.sub(r"(^|\s)#.*", "", os.fsdecode(text)).replace("\\\n", " ")


def is_heeded(shells: list[int], piping_shell: int) -> bool:
    """Whether the script looks behind its pipes, or says what to do if this program fails.

    Only the shell that made the pipe counts for the first, with those that it is a subshell of, since pipefail is not
    inherited.
    """
    arguments = processes.read(piping_shell, "cmdline")
    own = [shell for shell in shells if processes.read(shell, "cmdline") == arguments]
    if any(LOOKS_BEHIND_PIPES.search(script_of(shell)) for shell in own):
        return True
    words = os.fsdecode(processes.read("self", "cmdline")).split("\0")
    names = [os.path.basename(word) for word in words[1:] if word.endswith(".py")] or [os.path.basename(sys.argv[0])]
    lines = (line for shell in {*own, *shells[: shells.index(piping_shell)]} for line in script_of(shell).splitlines())
    return any(HAS_FALLBACK.search(line.partition(name)[2]) for line in lines for name in names)


def seconds_allowed_by(timeout: int) -> float:
    """From such as `timeout -k 10 1.5h python train.py`. 0 means no limit."""
    words = os.fsdecode(processes.read(timeout, "cmdline")).split("\0")[1:]
    limit = getopt.getopt(words, *OPTIONS_OF_TIMEOUT)[1][0]
    return float(limit.rstrip("smhd")) * SECONDS_BY_UNIT.get(limit[-1], 1)


def milliseconds_left() -> int | None:
    """Until a `timeout` above this process stops it. It errs on the early side."""
    left = []
    for pid in processes.ancestors():
        if processes.read(pid, "comm") != b"timeout\n":
            continue
        with contextlib.suppress(getopt.GetoptError, IndexError, ValueError):
            if seconds_allowed_by(pid):
                left.append(seconds_allowed_by(pid) - processes.age_of(pid) - SECONDS_FOR_REPORT)
    return int(1000 * min(left)) if left else None


def is_hidden_by_pipe() -> bool:
    """Whether a shell above this process has piped its output into another of that shell's children.

    After `exec > >(tee log)` the shell itself writes to that pipe, and no status is lost. And a program that fails
    because `head` has had enough does what the script meant it to.
    """
    pipe = processes.link("self", "fd/1")
    shells = [pid for pid in processes.ancestors() if os.path.basename(processes.link(pid, "exe")) in SHELLS]
    if not pipe.startswith("pipe:") or not shells:
        return False
    for reader in processes.all_pids():
        shell = processes.parent_of(reader) if processes.link(reader, "fd/0") == pipe else 0
        if shell in shells and processes.link(shell, "fd/1") != pipe:
            return not LEAVES_EARLY.match(processes.read(reader, "cmdline")) and not is_heeded(shells, shell)
    return False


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
    pid = os.getpid()

    def keep(status: int) -> None:
        if os.getpid() == pid:
            libc.fputc(status, stream)
            libc.fflush(stream)

    # These run no handlers. What becomes of the program after an exec is not known, so it counts as a success.
    hook.call_before(os, "_exit", keep)
    for name in ("execv", "execve"):
        hook.call_before(os, name, lambda *_, **__: keep(0))


@functools.lru_cache(maxsize=None)
def keep_status_once(path: str) -> bool:
    if not is_hidden_by_pipe():
        return False
    try:
        keep_status(path)
    except (AttributeError, ImportError, OSError):
        return False  # musl has no on_exit.
    return True


def keep_status_if_piped(folder: str) -> bool:
    return keep_status_once(f"{folder}/exit-{os.getpid()}")
