"""Makes breakpoint() work on a rank without a terminal. The replica passes its prompt on to `muster attach`."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pdb
import socket
import struct
import termios
from types import FrameType
from typing import IO, Any

ANSWER_SECONDS = 10


class Debugger(pdb.Pdb):
    """The job's clock for hangs stands still until this closes its connection."""

    def __init__(self, replica: socket.socket, uses_own_input: bool) -> None:
        self.replica = replica
        self.files: list[IO[str]] = []
        if not uses_own_input:
            self.files.append(replica.makefile("r", encoding="utf-8", errors="replace"))
            self.files.append(replica.makefile("w", encoding="utf-8", errors="replace"))
        stdin, stdout = self.files or (None, None)
        super().__init__(stdin=stdin, stdout=stdout, nosigint=not uses_own_input)

    def hang_up(self) -> None:
        for part in (*self.files, self.replica):
            with contextlib.suppress(OSError):
                part.close()

    def set_continue(self) -> None:
        super().set_continue()
        if not self.breaks:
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
        waiting = struct.unpack("i", fcntl.ioctl(0, termios.FIONREAD, bytes(4)))[0]
    except OSError:
        return False
    return os.isatty(0) or waiting > 0


def stop_at(frame: FrameType, channel: str, header: object) -> None:
    named = os.environ.get("RANK") or os.environ.get("MUSTER_RANK", "")
    rank = int(named) if named.isdecimal() else -1
    uses_own_input = has_own_input(rank)
    place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}".replace("\n", " ")
    replica = socket.socket(socket.AF_UNIX)
    replica.settimeout(ANSWER_SECONDS)
    replica.connect(os.path.join(os.path.dirname(channel), "prompts"))
    replica.sendall(f"{rank} {uses_own_input:d} {place}\n".encode(errors="replace"))
    if not replica.recv(1):
        replica.close()
        return
    replica.settimeout(None)  # The replica keeps the deadline.
    debugger = Debugger(replica, uses_own_input)
    if header is not None:
        debugger.message(str(header))
    debugger.set_trace(frame)
