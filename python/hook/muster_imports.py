"""The record of what a worker imports, from which standby interpreters learn what to import.

Its lines are in the order in which the imports began, and their fields are separated by tabs:

    import NAME ORIGIN   an installed module; only one at the top level has an origin
    own NAME             a module or package of the user's
    set NAME             a variable that had been changed by the time of the next import

This runs before the user's script, so it imports nothing that one of the user's modules might be named after.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"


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


def origin_of(spec: ModuleSpec) -> str:
    """Its file, a namespace package's first folder, or "" for a module that is built in or made up."""
    if spec.has_location:
        return str(spec.origin)
    return str(next(iter(spec.submodule_search_locations or []), ""))


def is_from_package(origin: str) -> bool:
    return "/site-packages/" in origin or "/dist-packages/" in origin


def is_installed(origin: str) -> bool:
    return not origin or origin.startswith(STANDARD_LIBRARY) or is_from_package(origin)


def read_record(path: str) -> list[str]:
    """Its whole lines. The worker may be in the middle of another."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).split("\n")[:-1]
    except OSError:
        return []


def raw_environment() -> dict[bytes, bytes]:
    """Decoding all of os.environ at each import would slow the worker's start down."""
    return os.environ._data  # type: ignore[attr-defined]


class Recorder:
    """An import finder that changes nothing. `program` is the package that `python -m` runs, if it does."""

    def __init__(self, path: str, program: str) -> None:
        self.path = path
        self.program = program
        self.known = set(read_record(path))
        self.environment = dict(raw_environment())
        self.append("")  # The file shows that the hook runs under this command.

    def find_spec(self, name: str, *where: object) -> ModuleSpec | None:
        if not is_importing():
            return None
        spec = find_after(self, name, *where)
        if spec is not None:
            self.note_variables()
            self.note_module(name, origin_of(spec))
        return spec

    def note_variables(self) -> None:
        if raw_environment() == self.environment:
            return
        before, self.environment = self.environment, dict(raw_environment())
        for name, _ in sorted(before.items() ^ self.environment.items()):
            self.note("set", os.fsdecode(name))

    def note_module(self, name: str, origin: str) -> None:
        package = name.partition(".")[0]
        # Vertex AI installs the user's own package before it runs it.
        if package == self.program or not is_installed(origin):
            if name == package:
                self.note("own", name)
        else:
            self.note("import", name, origin if name == package else "")

    def note(self, *fields: str) -> None:
        line = "\t".join(fields)
        if line not in self.known and "\n" not in line:
            self.known.add(line)
            self.append(line + "\n")

    def append(self, text: str) -> None:
        """It keeps no descriptor, which the program might close or pass on."""
        try:
            with open(self.path, "ab") as file:
                file.write(os.fsencode(text))
        except OSError:
            pass  # The next attempt then has more to import.


def record(main_module: str) -> None:
    """The processes that the program starts do not inherit the variable, and so record nothing."""
    recorder = Recorder(os.environ.pop("MUSTER_IMPORTS"), main_module.partition(".")[0])
    sys.meta_path.insert(0, recorder)  # type: ignore[arg-type]
