"""Checks, after the release, that the program reaches its imports as the record said it would.

The record tells of earlier attempts, and on a spare of another rank. This attempt may differ, as with

    if os.environ["MUSTER_ATTEMPT"] != "0":
        os.environ["TORCH_DISTRIBUTED_DEBUG"] = "DETAIL"
    import torch

PyTorch has been imported without that variable. So Python starts again in this process, which to the program is like
one more restart, and the record gets a line that keeps later standby interpreters from making the same mistake.
"""

from __future__ import annotations

import builtins
import os
import sys
import time

from muster_imports import append_to_record, is_being_stopped
from muster_preloader import Preloader, open_files, say
from muster_surroundings import HANDLER_KEYS, Surroundings, explain, has_children, is_watched, names_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

ARGUMENTS_OF_A_STATEMENT = 4  # After the name, `import` passes globals, locals, fromlist and level to __import__.
UNFINISHED_MODULES = ("site", "sitecustomize")  # This hook runs in the middle of their import.
SECONDS_OF_START_UP = 10  # A later import may come in the middle of the training.
PathFinder = sys.modules["_frozen_importlib_external"].PathFinder


def start_python_again(environment: dict[str, str], folder: str) -> NoReturn:
    with open("/proc/self/cmdline", "rb") as file:
        arguments = [os.fsdecode(word) for word in file.read().split(b"\0")[1:-1]]
    os.chdir(folder)
    os.execve(sys.executable, [sys.executable, *arguments], environment)


def connections() -> dict[str, str]:
    """The descriptors that lead to another process, and the standard ones."""
    return {
        descriptor: target
        for descriptor, target in open_files().items()
        if descriptor in ("0", "1", "2") or target.startswith(("socket:", "pipe:"))
    }


def module_names_in(folder: str) -> set[str]:
    try:
        return {name.partition(".")[0] for name in os.listdir(folder or ".")}
    except OSError:
        return set()


class Guard:
    """`folder` and `environment` are those with which an ordinary worker would start."""

    def __init__(self, preloader: Preloader, record: str, folder: str) -> None:
        self.preloader = preloader
        self.record = record
        self.folder = folder
        self.environment: dict[str, str] = {}
        self.surroundings = Surroundings()
        # The packages that were imported for the program, and that it has yet to import.
        self.awaited: set[str] = set()
        self.released_at = 0.0
        self.checked_path: set[str] = set()
        self.first_connections: dict[str, str] = {}
        self.replaced: list[tuple[object, str, object, object]] = []  # A module, a name, the function and its wrapper.

    def remember_modules(self) -> None:
        """This is too slow to be left for the release."""
        self.surroundings = Surroundings()
        for module in list(sys.modules):
            if is_watched(module) and module not in UNFINISHED_MODULES:
                self.surroundings.watch_module(module)

    def watch_program(self) -> None:
        """No finder is asked for a module that is there already, so this wraps the two ways to import one."""
        self.awaited = set(self.preloader.packages)
        if not self.awaited:
            return
        self.wrap(builtins, "__import__")
        self.wrap(__import__("importlib"), "import_module")
        self.released_at = time.monotonic()
        self.checked_path = set(sys.path)
        self.first_connections = connections()
        # The changes so far are the release's and this method's own.
        self.surroundings.changed_variables()
        self.surroundings.changed_settings()
        self.surroundings.modules = set(sys.modules)
        for module in ("builtins", "importlib"):
            self.surroundings.watch_module(module)

    def wrap(self, module: object, function: str) -> None:
        plain = getattr(module, function)

        def checked_import(name: str, *args: Any, **kwargs: Any) -> object:
            is_relative = len(args) == ARGUMENTS_OF_A_STATEMENT and args[-1] != 0
            if self.awaited and not is_relative:
                self.note_import(name)
            return plain(name, *args, **kwargs)

        setattr(module, function, checked_import)
        self.replaced.append((module, function, plain, checked_import))

    def end(self) -> None:
        self.awaited = set()
        for module, function, plain, wrapper in self.replaced:
            # The program may have put a wrapper of its own around this one.
            if getattr(module, function) is wrapper:
                setattr(module, function, plain)

    def note_import(self, name: str) -> None:
        arrived = [package for package in self.awaited if f"{name}.".startswith(f"{package}.")]
        if not arrived:
            return
        self.awaited.difference_update(arrived)
        reason = self.change_before(arrived[0]) or self.shadowing()
        if reason or not self.awaited:
            self.end()
        if reason:
            self.start_again(reason)

    def change_before(self, package: str) -> str | None:
        keys = self.surroundings.changed_variables()
        keys += self.surroundings.changed_settings()
        keys += self.surroundings.changed_modules()
        for key in keys:
            if key not in HANDLER_KEYS or key in self.preloader.handlers_set_here:
                return explain(key, package)
        return None

    def shadowing(self) -> str | None:
        """Looks in the script's folder, and in what the program has added to sys.path, for what the packages sought."""
        for folder in set(sys.path) - self.checked_path:
            self.checked_path.add(folder)
            for name in sorted(module_names_in(folder) & self.preloader.origins.keys()):
                spec = PathFinder.find_spec(name)
                is_built_in = getattr(names_of(name).get("__spec__"), "origin", None) in ("built-in", "frozen")
                if spec is None or is_built_in or not spec.has_location:
                    continue
                if spec.origin != self.preloader.origins[name]:
                    return f"an installed package looks for {name}, which is your own module"
        return None

    def can_start_again(self) -> bool:
        has_work_to_lose = time.monotonic() - self.released_at > SECONDS_OF_START_UP or is_being_stopped(self.record)
        # Peers would see a connection break, and a child would be started twice.
        is_alone = not has_children() and connections() == self.first_connections
        return is_alone and not has_work_to_lose

    def start_again(self, reason: str) -> None:
        append_to_record(self.record, f"unfit\t{reason}\n")
        if not self.can_start_again():
            say(f"warning: the standby interpreter has imported too early, and cannot start again: {reason}")
            return
        say(f"starting the program again, without a standby interpreter, since {reason}")
        start_python_again(self.environment, self.folder)
