"""What a program can change above an import statement, and the imported package can see.

A standby interpreter imports before the program's first line, so it must know of such changes. Each has a key:

    variable NAME          an environment variable
    attribute MODULE NAME  a name in a module, as after `torch.load = patched`
    module NAME            an entry that was put into sys.modules by hand
    folder, cpus, warnings, logging, signal NUMBER

This runs before the user's script, so it imports nothing that one of the user's modules might be named after.
"""

from __future__ import annotations

import _signal
import _warnings
import os
import sys

DIGEST_PRIME = 1_000_000_007
SIGNALS = (_signal.SIGHUP, _signal.SIGINT, _signal.SIGTERM, _signal.SIGUSR1, _signal.SIGUSR2)
# Here the order matters only if the package sets them too. logging.basicConfig, for one, obeys only its first caller.
HANDLER_KEYS = frozenset(["logging", *(f"signal {int(number)}" for number in SIGNALS)])
DEEPEST_WATCHED_MODULE = "torch.nn.functional".count(".")

Module = type(sys)
Function = type(lambda: None)

# os.environ knows nothing of direct calls to os.putenv and os.unsetenv. None stands for a variable that was removed.
put_variables: dict[bytes, bytes | None] = {}


def watch_putenv() -> None:
    plain_putenv = os.putenv
    plain_unsetenv = os.unsetenv

    def putenv(name: str | bytes, value: str | bytes, /) -> None:
        plain_putenv(name, value)
        put_variables[os.fsencode(name)] = os.fsencode(value)

    def unsetenv(name: str | bytes, /) -> None:
        plain_unsetenv(name)
        put_variables[os.fsencode(name)] = None

    if not isinstance(plain_putenv, Function):
        vars(os).update(putenv=putenv, unsetenv=unsetenv)


def read_variables() -> dict[bytes, bytes | None]:
    """They stay encoded, since decoding all of them at each import would slow the worker's start down."""
    return {**getattr(os.environ, "_data", {}), **put_variables}


def working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return "removed"


def read_settings() -> dict[str, object]:
    """This is cheap enough to be read at every import."""
    root = getattr(sys.modules.get("logging"), "root", None)
    settings: dict[str, object] = {
        "folder": working_folder(),
        "cpus": sorted(os.sched_getaffinity(0)),
        "warnings": list(getattr(sys.modules.get("warnings"), "filters", _warnings.filters)),
        "logging": len(getattr(root, "handlers", [])),
    }
    for number in SIGNALS:
        settings[f"signal {int(number)}"] = describe(_signal.getsignal(number))
    return settings


def describe(value: object) -> str:
    """The same text in every process. It calls nothing of the value's, which may be a proxy that loads a package."""
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if type(value) is Function:
        code = value.__code__  # functools.wraps copies the function's name, but not that of its code.
        return f"{os.path.basename(code.co_filename)} {code.co_name} {code.co_firstlineno}"
    return type(value).__qualname__


def names_of(module: str) -> dict[str, object]:
    found = sys.modules.get(module)
    # vars() would make a lazy module load itself.
    return object.__getattribute__(found, "__dict__") if issubclass(type(found), Module) else {}


def is_made_by_hand(module: str) -> bool:
    """Such as the None that blocks an import, or a mock. Packages make up submodules of their own, as in typing.io."""
    if module not in sys.modules:
        return False
    if "." in module:
        return sys.modules[module] is None
    return names_of(module).get("__spec__") is None


def value_of(key: str) -> object:
    kind, _, name = key.partition(" ")
    if kind == "variable":
        return read_variables().get(os.fsencode(name))
    if kind == "module":
        return is_made_by_hand(name)
    if kind == "attribute":
        module, _, name = name.partition(" ")
        return describe(names_of(module).get(name, NotImplemented))
    return read_settings()[key]


def digest_of(key: str) -> str:
    """The value itself may be a secret."""
    return str(int.from_bytes(ascii(value_of(key)).encode(), "big") % DIGEST_PRIME)


def explain(key: str, module: str) -> str:
    """Tells the user why `module` cannot be imported ahead of time."""
    kind, _, name = key.partition(" ")
    if kind == "variable":
        return f"the program sets {name} before it imports {module}; set it in the job's environment"
    deeds = {
        "attribute": f"changes {name.replace(' ', '.')}",
        "module": f"puts {name} into sys.modules",
        "folder": "changes its working folder",
        "cpus": "changes its CPU affinity",
        "warnings": "changes the warnings filters",
        "logging": "sets up logging",
        "signal": f"handles signal {name}",
    }
    return f"the program {deeds[kind]} before it imports {module}; import that first"


def is_watched(module: str) -> bool:
    """Programs patch public modules with short names. Watching the others too would slow the worker's start down."""
    return module.count(".") <= DEEPEST_WATCHED_MODULE and "._" not in "." + module


def is_patch(module: str, name: str, is_new: bool) -> bool:
    """Modules also change by themselves: they gain submodules, fill private caches, and load names lazily."""
    names = names_of(module)
    value = names.get(name)
    if value is sys.path:
        return False  # It is judged by the modules that it leads to.
    if is_new and issubclass(type(value), Module):
        return False
    if is_new and ("__getattr__" in names or type(sys.modules.get(module)) is not Module):
        return False
    return not name.startswith("_") or type(value) is Function


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


class Surroundings:
    """Finds the keys that have changed since it was last asked."""

    def __init__(self) -> None:
        watch_putenv()
        self.variables = read_variables()
        self.settings = read_settings()
        self.modules = set(sys.modules)
        # For each module, its names and their values' ids. Keeping the values would keep the program's objects alive.
        self.contents: dict[str, tuple[list[str], list[int]]] = {}

    def watch_module(self, module: str) -> None:
        names = names_of(module)
        self.contents[module] = (list(names), list(map(id, names.values())))

    def changed_variables(self) -> list[str]:
        before = self.variables
        self.variables = read_variables()
        if self.variables == before:
            return []
        names = {name for name, _ in before.items() ^ self.variables.items()}
        return [f"variable {os.fsdecode(name)}" for name in sorted(names)]

    def changed_settings(self) -> list[str]:
        before = self.settings
        self.settings = read_settings()
        return [key for key, value in self.settings.items() if value != before[key]]

    def changed_modules(self) -> list[str]:
        """This takes milliseconds, so it is asked only before a package's first import."""
        before = self.modules
        self.modules = set(sys.modules)
        keys = [
            f"module {name}" for name in sorted(self.modules - before) if is_watched(name) and is_made_by_hand(name)
        ]
        for module, (_, ids) in list(self.contents.items()):
            if list(map(id, names_of(module).values())) != ids:
                keys += self.patches_in(module)
        return keys

    def patches_in(self, module: str) -> list[str]:
        before = dict(zip(*self.contents[module]))
        self.watch_module(module)
        after = dict(zip(*self.contents[module]))
        names = sorted({name for name, _ in before.items() ^ after.items() if isinstance(name, str)})
        return [f"attribute {module} {name}" for name in names if is_patch(module, name, is_new=name not in before)]
