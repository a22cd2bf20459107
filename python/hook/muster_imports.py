"""The record of what a worker imports, from which standby interpreters learn what to import.

Its lines are in the order in which the imports began, and their fields are separated by tabs:

    import NAME ORIGIN   an installed module; only one at the top level has an origin
    own NAME             a module or package of the user's
    set NAME DIGEST N    the Nth change of a variable that had been made by the time of the next import
    logging root         the root logger had been given a handler by then

This runs before the user's script, so it imports nothing that one of the user's modules might be named after.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
DIGEST_PRIME = 1_000_003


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


def digest_of(variable: str) -> str:
    """The value itself may be a secret."""
    value = raw_environment().get(os.fsencode(variable))
    return "unset" if value is None else str(int.from_bytes(b"=" + value, "big") % DIGEST_PRIME)


def has_log_handlers() -> bool:
    root = getattr(sys.modules.get("logging"), "root", None)
    return root is not None and bool(root.handlers)


class Recorder:
    """An import finder that changes nothing. `program` is the package that `python -m` runs, if it does."""

    def __init__(self, path: str, program: str) -> None:
        self.path = path
        self.program = program
        self.known = set(read_record(path))
        self.environment = dict(raw_environment())
        self.changes: dict[str, int] = {}
        self.append("")  # The file shows that the hook runs under this command.

    def find_spec(self, name: str, *where: object) -> ModuleSpec | None:
        if not is_importing():
            return None
        spec = find_after(self, name, *where)
        if spec is not None:
            self.note_variables()
            if has_log_handlers():
                self.note("logging", "root")
            self.note_module(name, origin_of(spec))
        return spec

    def note_variables(self) -> None:
        if raw_environment() == self.environment:
            return
        before, self.environment = self.environment, dict(raw_environment())
        for name in sorted({os.fsdecode(name) for name, _ in before.items() ^ self.environment.items()}):
            self.changes[name] = self.changes.get(name, 0) + 1
            self.note("set", name, digest_of(name), str(self.changes[name]))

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
    replica, _, path = os.environ.pop("MUSTER_IMPORTS").partition(":")
    # A worker that has skipped the hook passes it on, though. A record would claim that the hook can hold that worker.
    if os.getppid() != int(replica):
        return
    recorder = Recorder(path, main_module.partition(".")[0])
    sys.meta_path.insert(0, recorder)
