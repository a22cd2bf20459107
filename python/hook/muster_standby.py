"""Holds the next attempt's interpreter before its script, and meanwhile imports what the running worker has.

The replica starts the worker's very command, so when `wait_for_release` returns, Python goes on as it always does.
The two talk over a socket. The replica sends two lists, each of strings that end with a zero byte, and then an empty
one: first the record's path and the variables that it withholds, and at the release, NAME=VALUE for each variable to
set and NAME for each to remove. This side sends lines: `busy`, `ready MODULES`, `running`, or `unfit REASON`.
"""

from __future__ import annotations

import _thread
import os
import select
import sys
import time

from muster_imports import (
    digest_of,
    find_after,
    has_log_handlers,
    is_from_package,
    is_importing,
    is_installed,
    origin_of,
    read_record,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping
    from importlib.machinery import ModuleSpec
    from typing import NoReturn

# Compiled libraries read these as they are loaded, where nothing can see it.
NATIVE_VARIABLES = ("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "PYTORCH_", "TORCH_CPP_", "TF_CPP_", "TF_ENABLE_")
GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dxg")
OOM_SCORE = "/proc/self/oom_score_adj"
SECONDS_BETWEEN_LOOKS = 0.1
LOWEST_PRIORITY = 19
SECONDS_OF_A_TURN = 0.02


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


class Courtesy:
    """Keeps the imports from slowing the running worker down, and has the kernel kill this process first.

    Without CAP_SYS_NICE, which containers lack, a lowered priority is for good. The imports then rest half the time.
    """

    def __init__(self) -> None:
        self.priority = os.getpriority(os.PRIO_PROCESS, 0)
        self.is_lowered = self.can_be_raised_again()
        if self.is_lowered:
            os.setpriority(os.PRIO_PROCESS, 0, LOWEST_PRIORITY)
        self.oom_score = self.exchange_oom_score(b"1000")
        self.turn_began = time.thread_time()

    def can_be_raised_again(self) -> bool:
        """Each thread has a priority of its own, so one is spent on trying it."""
        answers: list[bool] = []
        done = _thread.allocate_lock()

        def attempt() -> None:
            try:
                os.setpriority(os.PRIO_PROCESS, 0, LOWEST_PRIORITY)
                os.setpriority(os.PRIO_PROCESS, 0, self.priority)
                answers.append(True)
            except OSError:
                answers.append(False)
            done.release()

        done.acquire()
        _thread.start_new_thread(attempt, ())
        return done.acquire(timeout=5) and answers[0]

    @staticmethod
    def exchange_oom_score(score: bytes) -> bytes:
        try:
            with open(OOM_SCORE, "r+b", buffering=0) as file:
                before = file.read()
                file.write(score)
                return before
        except OSError:
            return score

    def pause_if_due(self, replica: Replica) -> None:
        worked = time.thread_time() - self.turn_began
        if not self.is_lowered and worked >= SECONDS_OF_A_TURN:
            replica.has_spoken(worked)
            self.turn_began = time.thread_time()

    def end(self) -> None:
        self.exchange_oom_score(self.oom_score)
        if not self.is_lowered:
            return
        # Libraries have started threads, which have inherited the priority.
        for thread in os.listdir("/proc/self/task"):
            try:  # noqa: SIM105
                os.setpriority(os.PRIO_PROCESS, int(thread), self.priority)
            except ProcessLookupError:
                pass


def gpu_in_use() -> str | None:
    for descriptor in os.listdir("/proc/self/fd"):
        try:
            target = os.readlink("/proc/self/fd/" + descriptor)
        except OSError:
            continue
        if target.startswith(GPU_DEVICES):
            return target
    return None


def apply_changes(changes: list[str], environment: MutableMapping[str, str]) -> None:
    for change in changes:
        name, is_set, value = change.partition("=")
        if is_set:
            environment[name] = value
        else:
            environment.pop(name, None)


def importer() -> str:
    """The innermost module that is being imported."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


class Standby:
    """It is also an import finder, which sees what the packages import in their turn."""

    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self.record, *withheld = replica.receive()
        self.withheld = set(withheld)
        self.first_environment = dict(os.environ)
        self.first_path = set(sys.path)
        self.courtesy = Courtesy()
        self.followed: set[str] = set()  # The lines of the record.
        self.wanted = set(sys.modules)  # Those that anything here has tried to import.
        self.origins: dict[str, str] = {}
        self.generated: set[str] = set()  # Those that a package has written for itself.
        self.skipped: set[str] = set()
        self.set_by_script: set[str] = set()
        self.script_sets_up_logging = False
        self.readers: dict[str, str] = {}  # For each variable, the first module that has read it.

    def give_up(self, reason: str) -> NoReturn:
        """No exception would do, since the package that is being imported might catch it."""
        self.replica.tell("unfit " + reason)
        # The replica may have released this process before it has heard that, and otherwise ends it.
        self.start_afresh(self.replica.receive())

    def start_afresh(self, changes: list[str]) -> NoReturn:
        self.courtesy.end()
        environment = dict(self.first_environment)
        apply_changes(changes, environment)
        with open("/proc/self/cmdline", "rb") as file:
            arguments = [os.fsdecode(word) for word in file.read().split(b"\0")[1:-1]]
        os.execve(sys.executable, [sys.executable, *arguments], environment)

    def find_spec(self, name: str, *where: object) -> ModuleSpec | None:
        if not is_importing():
            return None
        self.courtesy.pause_if_due(self.replica)
        self.wanted.add(name)
        spec = find_after(self, name, *where)
        origin = "" if spec is None else origin_of(spec)
        self.origins[name] = origin
        folder = os.path.dirname(origin)
        if folder in sys.path and folder not in self.first_path and folder != os.getcwd():
            self.generated.add(name)
        elif name in self.skipped or (not is_installed(origin) and name.partition(".")[0] not in self.generated):
            self.give_up(f"{importer()} imports your own module {name}")
        native = sorted(variable for variable in self.set_by_script if variable.startswith(NATIVE_VARIABLES))
        if native and "." not in name and is_from_package(origin):
            self.give_up(f"the program sets {native[0]} before it imports {name}; set it in the job's environment")
        return spec

    def note_reading(self, variable: str) -> None:
        if variable in self.withheld:
            self.give_up(f"{importer()} reads {variable} when it is imported")
        if variable in self.set_by_script:
            self.give_up(f"the program sets {variable} before it imports {importer()}; set it in the job's environment")
        self.readers.setdefault(variable, importer())

    def follow(self, kind: str, name: str, detail: str = "") -> None:
        """What has happened here as well was a package's doing, and anything else the script's."""
        if kind == "set" and detail.partition("\t")[0] == digest_of(name):
            self.set_by_script.discard(name)
        elif kind == "set":
            self.set_by_script.add(name)
        elif kind == "logging":
            self.script_sets_up_logging = not has_log_handlers()
        elif kind == "own" or (detail and detail != self.origin_here(name)):
            if name in self.wanted and name not in self.generated:
                self.give_up(f"an installed package imports {name}, which is your own module")
            self.skipped.add(name)
        elif name.partition(".")[0] not in self.skipped and not name.endswith("__main__"):
            self.load(name)

    def origin_here(self, name: str) -> str:
        """It differs from the worker's if the program has changed sys.path."""
        if name in sys.modules and name in self.origins:
            return self.origins[name]
        spec = find_after(self, name, None)
        return "" if spec is None else origin_of(spec)

    def load(self, name: str) -> None:
        if name in sys.modules or name in self.wanted:
            return
        try:
            __import__(name)
        except Exception as error:
            # The worker's import may have failed too. If not, the program will try again, and must begin afresh.
            if any(module.startswith(name + ".") for module in list(sys.modules)):
                self.give_up(f"importing {name} fails halfway, with {error!r}")
        except BaseException:
            self.give_up(f"{name} ends the process when it is imported")
        # logging.basicConfig does nothing once there is a handler, and the script's log would be lost.
        if self.script_sets_up_logging and has_log_handlers():
            self.give_up(f"the program sets up logging before it imports {name}, which does so too")
        device = gpu_in_use()
        if device is not None:
            self.give_up(f"importing {name} opens a GPU ({device})")

    def import_until_released(self) -> None:
        size = None
        while not self.replica.has_spoken(0 if size is None else SECONDS_BETWEEN_LOOKS):
            known_size, size = size, os.path.getsize(self.record) if os.path.exists(self.record) else 0
            if size == known_size:
                continue
            self.replica.tell("busy")
            for line in read_record(self.record):
                if line in self.followed:
                    continue
                if self.replica.has_spoken():
                    return
                self.followed.add(line)
                self.follow(*line.split("\t", 2))
            self.replica.tell(f"ready {len(sys.modules)}")

    def release(self) -> None:
        changes = self.replica.receive()
        for change in changes:
            variable = change.partition("=")[0]
            if variable in self.readers or variable.startswith(("PYTHON", "LD_", *NATIVE_VARIABLES)):
                self.replica.tell(f"unfit {variable} has changed since it was read")
                self.start_afresh(changes)
        self.courtesy.end()
        apply_changes(changes, os.environ)
        for finder in sys.meta_path:
            getattr(finder, "invalidate_caches", lambda: None)()
        self.replica.tell("running")
        os.close(self.replica.socket)


def wait_for_release(socket: int) -> None:
    """Whatever goes wrong, this must not return before the release, or the script would run beside the worker."""
    try:
        standby = Standby(Replica(socket))
    except BaseException:
        os._exit(1)
    plain_environ = type(os.environ)

    class WatchedEnviron(plain_environ):  # type: ignore[misc, valid-type]
        def __getitem__(self, name: str) -> str:
            standby.note_reading(name)
            return super().__getitem__(name)

    try:
        os.environ.__class__ = WatchedEnviron
        sys.meta_path.insert(0, standby)
        standby.import_until_released()
        sys.meta_path.remove(standby)
        os.environ.__class__ = plain_environ
    except BaseException as error:
        try:
            standby.give_up(f"it has failed with {error!r}")
        finally:
            os._exit(1)
    standby.release()
