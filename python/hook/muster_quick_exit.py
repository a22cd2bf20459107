"""Lets a worker whose attempt is over exit at once, if Python's own clean-up could not save anything.

After a script's last line, Python takes most of a second to free PyTorch object by object, and the next attempt has to
wait for that. The same clean-up flushes files that were left open and runs `__del__`, so it is skipped only in a
process that has neither.
"""

from __future__ import annotations

import atexit
import gc
import os
import stat
import sys

from muster_imports import is_being_stopped, is_standard
from muster_surroundings import has_children

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Their finalizers only release things, or write to a file that is open. So do the standard library's, but for two.
PACKAGES_WITH_PLAIN_FINALIZERS = ("filelock", "numpy", "scipy", "torch", "tqdm")
STANDARD_MODULES_THAT_SAVE = ("dbm", "shelve")

# A metaclass cannot be asked through its own attribute.
subclasses_of: Callable[[type], list[type]] = type.__subclasses__


def is_file_for_writing(descriptor: int) -> bool:
    """Sockets and unnamed pipes have no path, and a GPU is a device. The link's own mode is how the file was opened."""
    link = f"/proc/self/fd/{descriptor}"
    if not os.path.lexists(link):
        return False  # It was that of the listing.
    if any(os.path.sameopenfile(descriptor, standard) for standard in (1, 2)):
        return True
    is_writable = bool(os.lstat(link).st_mode & stat.S_IWUSR)
    return is_writable and os.readlink(link).startswith("/") and not stat.S_ISCHR(os.fstat(descriptor).st_mode)


def classes_with_finalizers() -> list[type]:
    classes: list[type] = [object]
    for kind in classes:
        # A class with several bases is taken from only one of them.
        classes += [one for one in subclasses_of(kind) if one.__base__ is kind]
    finalized = [kind for kind in classes if "__del__" in kind.__dict__]
    # A writer to a bucket, for one, only inherits the finalizer that closes it.
    for kind in finalized:
        finalized += subclasses_of(kind)
    return finalized


def is_finalizer_plain(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    is_cythons_generator = package.startswith("_cython_")
    if package in PACKAGES_WITH_PLAIN_FINALIZERS or package in sys.builtin_module_names or is_cythons_generator:
        return True
    origin = getattr(sys.modules.get(package), "__file__", None) or ""
    return is_standard(origin) and package not in STANDARD_MODULES_THAT_SAVE


def has_object_that_may_save() -> bool:
    """Looking at all objects takes long, so the classes come first."""
    suspects = {id(kind) for kind in classes_with_finalizers() if not is_finalizer_plain(kind)}
    if not suspects:
        return False
    gc.unfreeze()  # The program may have hidden objects from the collector.
    return not suspects.isdisjoint(map(id, map(type, gc.get_objects())))


def may_have_something_to_save() -> bool:
    # Python flushes stdout and stderr in any case.
    descriptors = {int(name) for name in os.listdir("/proc/self/fd")} - {0, 1, 2}
    return has_children() or any(map(is_file_for_writing, descriptors)) or has_object_that_may_save()


class QuickExit:
    """Make it before anything else uses atexit, so that it comes after all the others."""

    def __init__(self) -> None:
        self.worker = 0
        self.record = ""
        self.modules: dict[str, object] = {}
        atexit.register(self.consider)

    def allow(self, record: str) -> None:
        self.worker = os.getpid()
        self.record = record

    def consider(self) -> None:
        has_raised = hasattr(sys, "last_value")
        if os.getpid() != self.worker or not (has_raised or is_being_stopped(self.record)):
            return
        try:
            if not may_have_something_to_save():
                self.skip_clean_up()
        except Exception:
            return  # The exit is an ordinary one then.

    def skip_clean_up(self) -> None:
        """Unlike os._exit, this leaves it to Python to flush stdout and stderr, and to choose the exit status."""
        import ctypes

        # The C library runs the newest of its exit handlers first, and gives it the status.
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)
        # Python empties the modules that it finds, and then collects garbage. It is left with neither.
        self.modules.update(sys.modules)
        sys.modules.clear()
        gc.freeze()
