"""A command on a real pseudo-terminal, as a person runs it."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

from harness import DEADLINE, environment, started, transcripts


class Terminal:
    def __init__(self, command, env=None, rows=40, columns=150):
        self.keyboard, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        self.popen = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            env=environment({"TERM": "xterm", **(env or {})}),
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self.pid = self.popen.pid
        self.screen = ""
        started.append(self.popen)
        transcripts.append((self.popen.args, lambda: self.screen))

    def _read(self, deadline):
        """Returns False once nothing holds the terminal any more."""
        assert select.select([self.keyboard], [], [], max(0, deadline - time.monotonic()))[0], self.screen
        with contextlib.suppress(OSError):
            self.screen += os.read(self.keyboard, 65536).decode(errors="replace")
            return True
        return False

    def wait_for(self, pattern, count=1):
        deadline = time.monotonic() + DEADLINE
        while len(re.findall(pattern, self.screen)) < count:
            assert self._read(deadline), f"no {pattern!r} in:\n{self.screen}"
        return self

    def type(self, text):
        os.write(self.keyboard, text.encode())
        return self

    def wait(self):
        deadline = time.monotonic() + DEADLINE
        while self._read(deadline):
            pass
        os.close(self.keyboard)
        return self.popen.wait(DEADLINE)
