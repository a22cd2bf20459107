"""Makes a standby interpreter give way to the worker that runs beside it."""

from __future__ import annotations

import _thread
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

OOM_SCORE = "/proc/self/oom_score_adj"
LOWEST_PRIORITY = 19
SECONDS_OF_A_TURN = 0.02


class Courtesy:
    """Keeps the imports from slowing the running worker down, and has the kernel kill this process first.

    Without CAP_SYS_NICE, which containers lack, a lowered priority is for good. The imports then rest half the time.
    """

    def __init__(self) -> None:
        self.priority = os.getpriority(os.PRIO_PROCESS, 0)
        self.is_lowered = self.can_be_raised_again()
        if self.is_lowered:
            os.setpriority(os.PRIO_PROCESS, 0, LOWEST_PRIORITY)
        self.oom_score = self.exchange_oom_score(b"1000")
        self.turn_began = time.thread_time()

    def can_be_raised_again(self) -> bool:
        """Each thread has a priority of its own, so one is spent on trying it."""
        answers: list[bool] = []
        done = _thread.allocate_lock()

        def attempt() -> None:
            try:
                os.setpriority(os.PRIO_PROCESS, 0, LOWEST_PRIORITY)
                os.setpriority(os.PRIO_PROCESS, 0, self.priority)
                answers.append(True)
            except OSError:
                answers.append(False)
            done.release()

        done.acquire()
        _thread.start_new_thread(attempt, ())
        return done.acquire(timeout=5) and answers[0]

    @staticmethod
    def exchange_oom_score(score: bytes) -> bytes:
        try:
            with open(OOM_SCORE, "r+b", buffering=0) as file:
                before = file.read()
                file.write(score)
                return before
        except OSError:
            return score

    def pause_if_due(self, rest: Callable[[float], object]) -> None:
        worked = time.thread_time() - self.turn_began
        if not self.is_lowered and worked >= SECONDS_OF_A_TURN:
            rest(worked)
            self.turn_began = time.thread_time()

    def end(self) -> None:
        self.exchange_oom_score(self.oom_score)
        if not self.is_lowered:
            return
        # Libraries have started threads, which have inherited the priority.
        for thread in os.listdir("/proc/self/task"):
            try:  # noqa: SIM105
                os.setpriority(os.PRIO_PROCESS, int(thread), self.priority)
            except ProcessLookupError:
                pass
