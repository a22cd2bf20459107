"""Lets a worker whose attempt is over exit at once, if Python's own clean-up could not save anything.

After a script's last line, Python takes most of a second to free PyTorch object by object, and the next attempt has to
wait for that. The same clean-up flushes files that were left open and runs `__del__`, so it is skipped only in a
process that has neither.
"""

from __future__ import annotations

import atexit
import os
import sys

from muster_imports import is_standard

# The finalizers of these and of the standard library only release things, or write to a file that is open.
PACKAGES_WITH_PLAIN_FINALIZERS = ("filelock", "numpy", "scipy", "torch", "tqdm")


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def is_file_for_writing(descriptor: int) -> bool:
    """Sockets and unnamed pipes have no path, and a GPU is a device."""
    import fcntl
    import stat

    try:
        has_path = os.readlink(f"/proc/self/fd/{descriptor}").startswith("/")
    except FileNotFoundError:
        return False  # It was that of the listing.
    is_writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
    return has_path and is_writable and not stat.S_ISCHR(os.fstat(descriptor).st_mode)


def all_classes() -> list[type]:
    found = {id(object): object}
    waiting = [object]
    while waiting:
        subclasses = [one for one in type.__subclasses__(waiting.pop()) if id(one) not in found]
        found.update((id(one), one) for one in subclasses)
        waiting += subclasses
    return list(found.values())


def has_unknown_finalizer(kind: type) -> bool:
    code = getattr(vars(kind).get("__del__"), "__code__", None)
    if code is None or is_standard(code.co_filename):
        return False
    return kind.__module__.partition(".")[0] not in PACKAGES_WITH_PLAIN_FINALIZERS


def may_have_something_to_save() -> bool:
    # Python flushes stdout and stderr in any case.
    descriptors = {int(name) for name in os.listdir("/proc/self/fd")} - {0, 1, 2}
    if has_children() or any(map(is_file_for_writing, descriptors)):
        return True
    return any(map(has_unknown_finalizer, all_classes()))


def skip_clean_up() -> None:
    """Python still flushes stdout and stderr, and exits with the status that it would have."""
    import ctypes
    import gc

    gc.freeze()
    # The C library runs the newest of its exit handlers first, and gives it the status.
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)


class QuickExit:
    """Make it before anything else uses atexit, so that it comes after all the others."""

    def __init__(self) -> None:
        self.worker = 0
        self.sign_of_stop = ""
        atexit.register(self.consider)

    def allow(self, record: str) -> None:
        """The replica makes a file beside the record when it stops its workers before their work is done."""
        self.worker = os.getpid()
        self.sign_of_stop = os.path.join(os.path.dirname(record), "stopping")

    def consider(self) -> None:
        has_raised = hasattr(sys, "last_value")
        if os.getpid() != self.worker or not (has_raised or os.path.exists(self.sign_of_stop)):
            return
        try:
            if not may_have_something_to_save():
                skip_clean_up()
        except Exception:
            return  # The exit is an ordinary one then.
