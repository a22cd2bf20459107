"""Where the scheduler signals every process, a worker is started with some signals ignored: see core/plan/shield.cpp.

That would not do for Python. Libraries take an ignored signal for one that the program handles, and multiprocessing
ends its processes by SIGTERM.
"""

import os
import signal


def take_over() -> None:
    if os.environ.pop("MUSTER_IGNORES_USER_SIGNALS", None):
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_DFL)
    stop_signal = os.environ.pop("MUSTER_STOP_SIGNAL", None)
    if stop_signal:
        await_in_place_of_sigterm(int(stop_signal))


def await_in_place_of_sigterm(stop_signal: int) -> None:
    """Only a program that handles the stop signal has a reason to outlive SIGTERM, and its forks have none."""

    def handle_sigterm(*_: object) -> None:
        if not callable(signal.getsignal(stop_signal)):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    def restore_default() -> None:
        if signal.getsignal(signal.SIGTERM) is handle_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    signal.signal(signal.SIGTERM, handle_sigterm)
    signal.siginterrupt(signal.SIGTERM, False)
    os.register_at_fork(after_in_child=restore_default)
