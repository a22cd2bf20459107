"""Makes breakpoint() work on a rank without a terminal. The replica passes its prompt on to `muster attach`."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pdb
import socket
import struct
import sys
import termios
import threading
from types import FrameType
from typing import IO, Any

ANSWER_SECONDS = 10
RUNS, STOPS = b"\x01", b"\x02"


class Debugger(pdb.Pdb):
    """The job's clock for hangs stands still while this waits at its prompt."""

    def __init__(self, replica: socket.socket, uses_own_input: bool) -> None:
        self.replica = replica
        self.state = STOPS
        self.owner = (os.getpid(), threading.get_ident())
        self.files: list[IO[str]] = []
        if not uses_own_input:
            self.files.append(replica.makefile("r", encoding="utf-8", errors="replace"))
            self.files.append(replica.makefile("w", encoding="utf-8", errors="replace"))
        stdin, stdout = self.files or (None, None)
        super().__init__(stdin=stdin, stdout=stdout, nosigint=not uses_own_input)

    def tell(self, state: bytes) -> None:
        if state != self.state:
            self.state = state
            with contextlib.suppress(OSError):
                self.replica.sendall(state)

    def is_usable(self) -> bool:
        return self.owner == (os.getpid(), threading.get_ident())

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            if self.owner[0] == os.getpid():
                self.replica.shutdown(socket.SHUT_RDWR)  # A process that was forked meanwhile holds the socket too.
        self.owner = (0, 0)
        for file in self.files:
            with contextlib.suppress(OSError):
                file.close()
        self.replica.close()

    def set_continue(self) -> None:
        super().set_continue()
        if self.breaks:
            self.tell(RUNS)
        else:
            self.hang_up()

    def set_quit(self) -> None:
        super().set_quit()
        self.hang_up()

    def do_EOF(self, argument: str) -> Any:
        """The replica has closed the connection, since nobody came or the job is being stopped."""
        if not self.files:
            return super().do_EOF(argument)
        self.go_on_alone()
        return True

    def interaction(self, *args: Any) -> None:
        self.tell(STOPS)
        try:
            super().interaction(*args)
        except OSError:
            if not self.files:
                raise
            self.go_on_alone()

    def go_on_alone(self) -> None:
        self.clear_all_breaks()
        self.set_continue()


def has_own_input(rank: int) -> bool:
    """The ranks below a launcher all inherit its terminal, and only one can read it."""
    if rank > 0:
        return False
    try:
        # multiprocessing gives its children another sys.stdin. A prompt that went to a log would be of no use.
        if sys.stdin.isatty():
            return "MUSTER_TERMINAL" in os.environ
        waiting: int = struct.unpack("i", fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))[0]
    except (OSError, ValueError, AttributeError):
        return False
    return waiting > 0


def open_debugger(frame: FrameType, channel: str) -> Debugger | None:
    """None if the replica wants this breakpoint passed over."""
    named = os.environ.get("RANK") or os.environ.get("MUSTER_RANK", "")
    rank = int(named) if named.isdecimal() else -1
    uses_own_input = has_own_input(rank)
    place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}".replace("\n", " ")
    replica = socket.socket(socket.AF_UNIX)
    replica.settimeout(ANSWER_SECONDS)
    replica.connect(os.path.join(os.path.dirname(channel), "prompts"))
    replica.sendall(f"{rank} {uses_own_input:d} {os.getpid()} {place}\n".encode(errors="replace"))
    if not replica.recv(1):
        replica.close()
        return None
    replica.settimeout(None)  # The replica keeps the deadline.
    return Debugger(replica, uses_own_input)


def stop_at(frame: FrameType, channel: str, header: object) -> None:
    """Stepping over another breakpoint() keeps the prompt. This file is run anew each time, so `sys` holds that."""
    debugger = vars(sys).get("muster_debugger")
    if debugger is None or not debugger.is_usable():
        debugger = vars(sys)["muster_debugger"] = open_debugger(frame, channel)
    if debugger is None:
        return
    if header is not None:
        debugger.message(str(header))
    sys.settrace(None)  # Or a debugger that is stepping would stop within its own code.
    debugger.set_trace(frame)
