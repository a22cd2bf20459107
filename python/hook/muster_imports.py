"""The record of what a worker imports, from which standby interpreters learn what to import.

Its lines are in the order in which the imports began, and their fields are separated by tabs:

    import NAME ORIGIN    a module, whoever wrote it; only one at the top level has an origin
    change KEY DIGEST N   the Nth change of something in muster_surroundings.py, made before the next import
    place NAME VALUE      a variable that tells the worker its rank, written anew by each attempt
    unfit REASON          why no standby interpreter may follow this record

This runs before the user's script, so it imports nothing that one of the user's modules might be named after.
"""

from __future__ import annotations

import _weakref
import os
import sys

from muster_surroundings import Surroundings, digest_of, is_watched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
# Python has imported these before the recorder can see it.
FIRST_MODULES = ("builtins", "io", "os", "os.path", "sys", "time")
PLACE_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")


def is_importing() -> bool:
    """For a finder's find_spec. Packages also call that merely to learn whether another is installed."""
    return sys._getframe(3).f_code.co_name == "_find_and_load_unlocked"


def find_after(finder: object, name: str, *where: object) -> ModuleSpec | None:
    """What the finders behind `finder` find."""
    finders: list[object] = list(sys.meta_path)
    for other in finders[finders.index(finder) + 1 :]:
        find_spec = getattr(other, "find_spec", None)
        if find_spec is None:
            return None  # It has the older interface, which the import system will see to.
        spec: ModuleSpec | None = find_spec(name, *where)
        if spec is not None:
            return spec
    return None


def origin_of(spec: ModuleSpec | None) -> str:
    """Its file, a namespace package's first folder, or "" for a module that is built in, made up or missing."""
    if spec is None:
        return ""
    if spec.has_location:
        return str(spec.origin)
    return str(next(iter(spec.submodule_search_locations or []), ""))


def is_standard(origin: str) -> bool:
    is_from_package = "/site-packages/" in origin or "/dist-packages/" in origin
    return origin.startswith(STANDARD_LIBRARY) and not is_from_package


def begins_package(name: str, origin: str) -> bool:
    """Whether this is the first import of a package that is not Python's own."""
    return "." not in name and bool(origin) and not is_standard(origin)


def read_record(path: str) -> list[str]:
    """Its whole lines. The worker may be in the middle of another."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).split("\n")[:-1]
    except OSError:
        return []


def latest_place(path: str) -> dict[str, str]:
    lines = [line.split("\t") for line in read_record(path) if line.startswith("place\t")]
    return {name: value for _, name, value in lines}


def is_being_stopped(record: str) -> bool:
    """The replica makes a file beside the records when it stops its workers before their work is done."""
    return os.path.exists(os.path.join(os.path.dirname(record), "stopping"))


def append_to_record(path: str, text: str) -> None:
    """It keeps no descriptor, which the program might close or pass on."""
    try:
        with open(path, "ab") as file:
            file.write(os.fsencode(text))
    except OSError:
        pass  # The next attempt then has more to import.


class Recorder:
    """An import finder that finds what the others would."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.known = set(read_record(path))
        self.changes: dict[str, int] = {}
        self.running_imports: dict[str, object] = {}
        self.surroundings = Surroundings()
        for module in FIRST_MODULES:
            self.surroundings.watch_module(module)
        place = [f"place\t{name}\t{os.environ[name]}\n" for name in PLACE_VARIABLES if name in os.environ]
        append_to_record(path, "".join(place))  # Even an empty file shows that the hook runs under this command.

    def find_spec(self, name: str, *where: object) -> ModuleSpec | None:
        if not is_importing():
            return None
        spec = find_after(self, name, *where)
        if spec is None:
            return None
        try:
            self.note_import(name, origin_of(spec))
        except Exception as error:
            # The program's import must go on, but a record with a gap is not to be trusted.
            self.note([f"unfit\tthe record of imports could not be kept: {type(error).__name__}"])
        return spec

    def note_import(self, name: str, origin: str) -> None:
        keys = self.surroundings.changed_variables() + self.surroundings.changed_settings()
        if begins_package(name, origin):
            keys += self.surroundings.changed_modules()
        lines = []
        for key in keys:
            self.changes[key] = self.changes.get(key, 0) + 1
            lines.append(f"change\t{key}\t{digest_of(key)}\t{self.changes[key]}")
        lines.append(f"import\t{name}\t{'' if '.' in name else origin}")
        self.note(lines)
        if is_watched(name):
            self.watch_once_imported(name)

    def watch_once_imported(self, name: str) -> None:
        """Python drops a module's lock when its import ends. A wrapped loader would show in tracebacks and warnings."""
        locks = getattr(sys.modules["_frozen_importlib"], "_module_locks", {})
        lock = locks[name]() if name in locks else None
        if lock is None:
            return

        def watch(_: object) -> None:
            self.running_imports.pop(name, None)
            self.surroundings.watch_module(name)

        self.running_imports[name] = _weakref.ref(lock, watch)

    def note(self, lines: list[str]) -> None:
        new_lines = [line for line in lines if line not in self.known and "\n" not in line]
        if new_lines:
            self.known.update(new_lines)
            append_to_record(self.path, "\n".join(new_lines) + "\n")


def record() -> str | None:
    """Returns the record's path. The processes that the program starts do not inherit it, and so record nothing."""
    replica, _, path = os.environ.pop("MUSTER_IMPORTS").partition(":")
    # A worker that has skipped the hook passes it on, though. A record would claim that the hook can hold that worker.
    if os.getppid() != int(replica):
        return None
    sys.meta_path.insert(0, Recorder(path))
    return path
