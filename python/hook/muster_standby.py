"""Holds the next attempt's interpreter before its script, and meanwhile imports what the running worker has.

The replica starts the worker's very command, so when `wait_for_release` returns, Python goes on as it always does.
The two talk over a socket. The replica sends two lists, each of strings that end with a zero byte, and then an empty
one: first the record's path and the variables that it withholds, and at the release, NAME=VALUE for each variable to
set and NAME for each to remove. This side sends lines: `busy`, `ready MODULES`, `running`, or `unfit REASON`.
"""

from __future__ import annotations

import os
import select
import sys

from muster_courtesy import Courtesy
from muster_guard import Guard, start_python_again
from muster_harmless import Harmless
from muster_imports import latest_place, read_record
from muster_preloader import Preloader, running_import, say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, MutableMapping
    from typing import Any, NoReturn

# Python, the dynamic loader and compiled libraries read these as they start. Should the replica give one of them a new
# value at the release, that would come too late.
EARLY_VARIABLES = (
    "PYTHON",
    "LD_",
    "OMP_",
    "GOMP_",
    "KMP_",
    "MKL_",
    "OPENBLAS_",
    "PYTORCH_",
    "TORCH_CPP_",
    "TF_CPP_",
    "TF_ENABLE_",
)
SECONDS_BETWEEN_LOOKS = 0.1


class Replica:
    def __init__(self, socket: int) -> None:
        self.socket = socket
        self.received = b""
        os.set_inheritable(socket, False)
        os.set_blocking(socket, True)

    def tell(self, line: str) -> None:
        os.write(self.socket, os.fsencode(line.replace("\n", " ")) + b"\n")

    def has_spoken(self, seconds: float = 0) -> bool:
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        return bool(self.received or poll.poll(1000 * seconds))

    def receive(self) -> list[str]:
        while b"\0\0" not in self.received:
            more = os.read(self.socket, 65536)
            if not more:
                os._exit(0)
            self.received += more
        message, _, self.received = self.received.partition(b"\0\0")
        return os.fsdecode(message).split("\0")


def apply_changes(changes: list[str], environment: MutableMapping[str, str]) -> None:
    for change in changes:
        name, is_set, value = change.partition("=")
        if is_set:
            environment[name] = value
        else:
            environment.pop(name, None)


class Standby:
    """`added` are the names of --standby-import, separated by commas."""

    def __init__(self, socket: int, added: str) -> None:
        self.replica = Replica(socket)
        self.record, *withheld = self.replica.receive()
        self.withheld = set(withheld)
        self.first_environment = dict(os.environ)
        self.first_folder = os.getcwd()
        self.read_variables: set[str] = set()
        self.guesses: dict[str, str] = {}
        self.courtesy = Courtesy()
        self.harmless = Harmless([name for name in added.split(",") if name])
        self.preloader = Preloader(self.harmless, self.give_up, self.pause_if_due)
        self.guard = Guard(self.preloader, self.record, self.first_folder)
        self.plain_environ: Any = type(os.environ)
        self.watch_environment()

    def pause_if_due(self) -> None:
        self.courtesy.pause_if_due(self.replica.has_spoken)

    def give_up(self, reason: str) -> NoReturn:
        """No exception would do, since the package that is being imported might catch it."""
        try:
            self.replica.tell("unfit " + reason)
            # The replica may have released this process before it has heard that, and otherwise ends it.
            self.start_afresh(self.replica.receive())
        finally:
            os._exit(1)

    def workers_environment(self, changes: list[str]) -> dict[str, str]:
        environment = dict(self.first_environment)
        apply_changes(changes, environment)
        return environment

    def start_afresh(self, changes: list[str]) -> None:
        """Replaces this process with an ordinary worker."""
        self.courtesy.end()
        start_python_again(self.workers_environment(changes), self.first_folder)

    def watch_environment(self) -> None:
        standby = self

        class WatchedEnviron(self.plain_environ):  # type: ignore[name-defined]
            def __getitem__(self, name: Any) -> Any:
                guess = standby.note_reading(os.fsdecode(name))
                if guess is None:
                    return super().__getitem__(name)
                return self.decodevalue(os.fsencode(guess))

            def __iter__(self) -> Iterator[Any]:
                standby.note_listing()
                return super().__iter__()

        os.environ.__class__ = WatchedEnviron
        os.environb.__class__ = WatchedEnviron

    def note_reading(self, variable: str) -> str | None:
        """Returns a guess at a withheld variable, which the release must then confirm.

        Lightning reads its rank at import, and merely keeps it. Any other package might act as that rank at once.
        """
        if variable not in self.withheld:
            self.read_variables.add(variable)
            return None
        module, file = running_import()
        guess = latest_place(self.record).get(variable)
        if guess is None or not self.harmless.is_listed(file):
            self.give_up(f"{module} reads {variable} when it is imported")
        return self.guesses.setdefault(variable, guess)

    def note_listing(self) -> None:
        """A copy of the environment would lack the rank. The listed packages only look for settings of their own."""
        module, file = running_import()
        if not self.harmless.is_listed(file):
            self.give_up(f"{module} reads all of os.environ when it is imported")

    def import_until_released(self) -> None:
        size = None
        while not self.replica.has_spoken(0 if size is None else SECONDS_BETWEEN_LOOKS):
            known_size = size
            size = os.path.getsize(self.record) if os.path.exists(self.record) else 0
            if size == known_size:
                continue
            self.replica.tell("busy")
            for line in read_record(self.record):
                if self.replica.has_spoken():
                    break
                self.preloader.follow(line)
            self.guard.remember_modules()
            if not self.replica.has_spoken():
                self.replica.tell(f"ready {len(sys.modules)}")

    def obstacle_to(self, changes: list[str]) -> str | None:
        for change in changes:
            variable = change.partition("=")[0]
            if variable in self.read_variables or variable.startswith(EARLY_VARIABLES):
                return f"{variable} has changed since it was read"
        if self.harmless.has_installation_changed():
            return "the installed packages have changed since they were imported"
        return None

    def release(self) -> None:
        changes = self.replica.receive()
        obstacle = self.obstacle_to(changes)
        if obstacle is not None:
            self.replica.tell("unfit " + obstacle)
            self.start_afresh(changes)
        for variable, guess in self.guesses.items():
            if f"{variable}={guess}" not in changes:
                # The replica is not told, since the next guess may well be right.
                say(f"an ordinary start, without a standby interpreter, since {variable} is no longer {guess}")
                self.start_afresh(changes)
        self.courtesy.end()
        os.environ.__class__ = self.plain_environ
        os.environb.__class__ = self.plain_environ
        apply_changes(changes, os.environ)
        # Files may have come since. importlib.invalidate_caches() would import dozens of modules.
        sys.path_importer_cache.clear()
        self.replica.tell("running")
        os.close(self.replica.socket)
        self.preloader.tell_of_omission()
        self.guard.environment = self.workers_environment(changes)

    def wait_for_release(self) -> None:
        """Whatever goes wrong, this must not return before the release, or the script would run beside the worker."""
        try:
            with self.preloader:
                self.import_until_released()
        except BaseException as error:
            self.give_up(f"it has failed with {error!r}")
        self.release()
