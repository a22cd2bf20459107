"""Imports in a standby interpreter what a worker's record names, as far as that cannot change a result.

The record only proposes. It may come from another replica, so each module is found and judged here. For example:

    import  myproject                   left out, since it is not known to be harmless
    import  numpy                       imported
    change  variable TORCH_LOGS ...     this process lacks that value, so the change was the program's doing
    import  torch                       left to the program, like everything after it

What has been imported cannot be undone. So if a framework turns out to need a module that was left out, the whole
interpreter is given up.
"""

from __future__ import annotations

import os
import sys

from muster_harmless import GENERATED_BY_TORCH, Harmless
from muster_imports import begins_package, find_after, is_importing, is_standard, origin_of
from muster_surroundings import HANDLER_KEYS, digest_of, explain, names_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any, NoReturn

GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dxg")
SourceFileLoader = sys.modules["_frozen_importlib_external"].SourceFileLoader


def open_files() -> dict[str, str]:
    """What each of this process's descriptors leads to."""
    targets = {}
    for descriptor in os.listdir("/proc/self/fd"):
        try:
            targets[descriptor] = os.readlink("/proc/self/fd/" + descriptor)
        except OSError:
            continue
    return targets


def running_import() -> tuple[str, str]:
    """The name and the file of the innermost module that is being imported."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")), str(frame.f_globals.get("__file__"))


def say(text: str) -> None:
    """sys.stderr may have been replaced or buffered."""
    os.write(2, os.fsencode(f"muster: {text}\n"))


class Preloader:
    """Inside `with`, it is also an import finder, which judges what the packages import in their turn."""

    def __init__(self, harmless: Harmless, give_up: Callable[[str], NoReturn], pause: Callable[[], None]) -> None:
        self.harmless = harmless
        self.give_up = give_up
        self.pause = pause
        self.followed: set[str] = set()  # The lines of the record.
        self.origins: dict[str, str] = {}  # Of every module that was looked for here, with "" for a missing one.
        self.shadowed: set[str] = set()  # The names that lead the worker to another file than they do here.
        self.workers_digests: dict[str, str] = {}  # At the present line of the record.
        self.stopped_by: str | None = None  # The key of the program's first change.
        self.omission: str | None = None  # Why a whole framework was left out. Small late imports are not worth a line.
        self.packages: set[str] = set()  # Those imported here for the program, and not for another package.
        self.handlers_set_here: set[str] = set()

    def __enter__(self) -> None:
        plain_get_code = SourceFileLoader.get_code

        # A plugin may be loaded by its path, which no finder hears of.
        def get_code(loader: Any, name: str) -> object:
            if not self.harmless.allows_file(loader.name, loader.path):
                self.refuse(loader.name)
            return plain_get_code(loader, name)

        SourceFileLoader.get_code = get_code
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        del SourceFileLoader.get_code

    def refuse(self, name: str) -> NoReturn:
        advice = f"if it is, pass --standby-import {name}"
        self.give_up(f"{running_import()[0]} imports {name}, which is not known to be harmless at import; {advice}")

    def find_spec(self, name: str, *where: object) -> ModuleSpec | None:
        self.pause()
        if name in self.shadowed:
            self.give_up(f"{running_import()[0]} imports {name}, which is your own module")
        spec = find_after(self, name, *where)
        self.origins[name] = origin_of(spec)
        if spec is not None and is_importing() and not self.harmless.allows(spec):
            self.refuse(name)
        return spec

    def follow(self, line: str) -> None:
        if line in self.followed:
            return
        self.followed.add(line)
        kind, subject, *details = line.split("\t")
        if kind == "unfit":
            self.give_up(subject)
        elif kind == "change":
            self.workers_digests[subject] = details[0]
        elif kind == "import" and self.matters(subject) and self.is_same_module(subject, workers_origin=details[0]):
            self.consider(subject)

    def matters(self, name: str) -> bool:
        """Once the imports have stopped, nothing is looked for without need. Looking for distutils imports it."""
        if self.stopped_by is None or not self.packages:
            return True
        return name in self.origins or name in sys.modules or self.harmless.is_framework(name)

    def is_same_module(self, name: str, workers_origin: str) -> bool:
        """The worker has its script's folder on sys.path, and whatever the program has added."""
        if not workers_origin or name == GENERATED_BY_TORCH:
            return True
        origin = self.origins.get(name)
        if origin is None:
            origin = origin_of(find_after(self, name, None))
        if origin == workers_origin:
            return True
        if name in self.origins or name in sys.modules:
            self.give_up(f"an installed package imports {name}, which is your own module")
        self.shadowed.add(name)
        return False

    def find_if_harmless(self, name: str) -> ModuleSpec | None:
        """A package comes before its modules in the record, so a missing one has been left out."""
        package = name.rpartition(".")[0]
        folders = names_of(package).get("__path__")
        if package and folders is None:
            return None
        spec = find_after(self, name, folders)
        return spec if spec is not None and self.harmless.allows(spec) else None

    def consider(self, name: str) -> None:
        if name in sys.modules or self.omission is not None:
            return
        spec = self.find_if_harmless(name)
        if spec is None:
            return
        origin = origin_of(spec)
        if self.stopped_by is None:
            self.stopped_by = self.programs_change(begins_package(name, origin))
        is_from_package = spec.has_location and not is_standard(origin)
        if self.stopped_by is None:
            self.load(name)
            if is_from_package:
                self.note_package(name)
        elif is_from_package and not self.packages:
            self.give_up(explain(self.stopped_by, name))
        elif is_from_package and self.harmless.is_framework(name):
            self.omission = explain(self.stopped_by, name)

    def note_package(self, name: str) -> None:
        """The first module with code stands for its package. Under a namespace, that is `google.protobuf`."""
        parent = name.rpartition(".")[0]
        if name in sys.modules and names_of(parent).get("__file__") is None:
            self.packages.add(name)

    def is_programs_change(self, key: str) -> bool:
        """What has happened here as well was a package's doing."""
        return key in self.workers_digests and self.workers_digests[key] != digest_of(key)

    def programs_change(self, is_new_package: bool) -> str | None:
        """Nothing can see which variables compiled code reads, so any variable counts, and for any module.

        Patches and filters count only for a new package. A framework imports parts of itself all through the training,
        and has made such changes of its own by then.
        """
        for key in self.workers_digests:
            counts = is_new_package or key.startswith(("variable ", "folder", "cpus"))
            if counts and key not in HANDLER_KEYS and self.is_programs_change(key):
                return key
        return None

    def load(self, name: str) -> None:
        handlers = {key: digest_of(key) for key in HANDLER_KEYS}
        programs_handlers = set(filter(self.is_programs_change, HANDLER_KEYS))
        try:
            __import__(name)
        except Exception as error:
            # The worker's import may have failed too. If not, the program will try again, and must begin afresh.
            if any(module.startswith(name + ".") for module in list(sys.modules)):
                self.give_up(f"importing {name} fails halfway, with {error!r}")
        except BaseException:
            self.give_up(f"{name} ends the process when it is imported")
        for key, digest in handlers.items():
            if digest_of(key) == digest:
                continue
            if key in programs_handlers:
                self.give_up(explain(key, name))
            self.handlers_set_here.add(key)
        for target in open_files().values():
            if target.startswith(GPU_DEVICES):
                self.give_up(f"importing {name} opens a GPU ({target})")

    def tell_of_omission(self) -> None:
        if self.omission is not None:
            say(f"the standby interpreter has done only some of the imports, since {self.omission}")
