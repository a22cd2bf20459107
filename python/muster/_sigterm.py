"""Puts this program's death by SIGTERM off until its jobs have saved.

Without a handler it would die at once, and its container with it. As PID 1 it would not even notice the signal.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from typing import Iterator


class DeferredSigterm:
    def __init__(self) -> None:
        self.has_come = False
        self._jobs: set[object] = set()
        os.register_at_fork(after_in_child=self._forget)

    def install(self) -> None:
        """A program that handles or ignores SIGTERM is left as it is. Only the main thread can set a handler."""
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._handle)

    @contextlib.contextmanager
    def while_running(self, job: object) -> Iterator[None]:
        self._jobs.add(job)
        try:
            yield
        finally:
            self._jobs.discard(job)
            if self.has_come and not self._jobs:
                os.kill(os.getpid(), signal.SIGTERM)

    def _forget(self) -> None:
        self.has_come = False
        self._jobs.clear()

    def _handle(self, *_: object) -> None:
        self.has_come = True
        if self._jobs:
            return
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)
        os._exit(128 + signal.SIGTERM)  # PID 1 survives that.


deferred_sigterm = DeferredSigterm()
