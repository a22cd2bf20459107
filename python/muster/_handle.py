"""Runs any command as a Muster job, and follows it."""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import json
import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import Future
from concurrent.futures import TimeoutError as StillRunning
from typing import IO, Any, Callable, Literal, Mapping, NamedTuple, Sequence, Union, overload

from muster._jobs import as_word
from muster._program import Error, ask, executable

SECONDS_BETWEEN_LOOKS = 0.02

Path = Union[str, "os.PathLike[str]"]
Words = Sequence[Union[Path, float]]


class Event(NamedTuple):
    """A line of the journal, which `record` has whole. `stop_job` is for a callback that comes before its handle."""

    kind: str
    attempt: int
    stage: int
    replica: str | None
    text: str | None
    record: dict[str, Any]
    stop_job: Callable[[], None]


class Culprit(NamedTuple):
    """The process or replica that a failure is blamed on, and where in the program it has failed or is stuck."""

    replica: str
    host: str | None
    node: int | None
    rank: int | None
    file: str | None
    line: int | None
    function: str | None
    error: str | None
    last_lines: list[str]


class Outcome(NamedTuple):
    """How a job has ended. `status` is what `muster run` exits with."""

    kind: Literal["success", "worker", "signal", "lost", "missing", "hang", "setup", "output"]
    status: int
    summary: str = ""
    culprit: Culprit | None = None
    cause: str | None = None
    cure: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.kind == "success"


class WorkerStatus(NamedTuple):
    rank: int | None
    node: int
    host: str
    pid: int | None
    state: str
    step: int | None


class Status(NamedTuple):
    phase: Literal["gathering", "running", "ending", "ended", "unknown"]
    attempt: int = 0
    stage: int = 0
    workers: tuple[WorkerStatus, ...] = ()


def read_event(line: dict[str, Any], stop_job: Callable[[], None]) -> Event:
    place = line.get("attempt", 0), line.get("stage", 0), line.get("replica")
    return Event(line["event"], *place, line.get("text"), line, stop_job)


def read_outcome(told: dict[str, Any] | None, returncode: int) -> Outcome:
    """`told` is the event file's last line. If somebody else has reaped the process, its return code reads as 0."""
    if told is None and returncode == 0:
        raise Error("cannot learn how the job ended; is SIGCHLD ignored?")
    failure = told["failure"] if told else None
    if failure is None and returncode == 0:
        return Outcome("success", 0)
    if failure is None:
        # It was stopped before it had got as far as catching signals, or it was killed outright.
        was_stopped = returncode == -signal.SIGTERM
        status = returncode if returncode > 0 else 128 - returncode
        return Outcome("signal" if was_stopped else "lost", status, f"muster ended with status {status}")
    culprit = None
    if failure["replica"] and failure["kind"] != "signal":
        facts = {**failure, **(failure["location"] or {})}
        culprit = Culprit._make(facts.get(name) for name in Culprit._fields)
    return Outcome(failure["kind"], failure["status"], failure["summary"], culprit, failure["cause"], failure["cure"])


def command_line(words: Words) -> list[str]:
    if isinstance(words, str):
        raise TypeError("a command is a list of words, and not one text")
    return [as_word(word) for word in words]


class Job:
    """A running job, or on a platform of several nodes, this replica's part of it.

    The keywords up to `run_options` are the options of `muster run` with those names, and times are in seconds.
    `on_event` is called on another thread, in order. If it raises, the job is stopped, and wait() raises the same.
    The job is stopped and awaited at the end of a `with` block, and when Python exits.
    """

    def __init__(
        self,
        command: Words,
        *,
        setup: Sequence[Words] = (),
        framework: str | None = None,
        procs_per_node: int | None = None,
        max_restarts: int | None = None,
        min_nodes: int | None = None,
        spares: int | None = None,
        standby: bool | None = None,
        grace: float | None = None,
        join_timeout: float | None = None,
        hang_timeout: float | None = None,
        time_limit: float | None = None,
        log_dir: Path | None = None,
        checkpoint_dir: Path | None = None,
        platform: str | None = None,
        nodes: int | None = None,
        node_rank: int | None = None,
        leader: str | None = None,
        run_options: Words = (),
        env: Mapping[str, str] | None = None,
        folder: Path | None = None,
        output: Path | None = None,
        on_event: Callable[[Event], object] | None = None,
    ) -> None:
        options = {
            "framework": framework,
            "procs-per-node": procs_per_node,
            "max-restarts": max_restarts,
            "min-nodes": min_nodes,
            "spares": spares,
            "standby": standby,
            "grace": grace,
            "join-timeout": join_timeout,
            "hang-timeout": hang_timeout,
            "time-limit": time_limit,
            "log-dir": log_dir,
            "checkpoint-dir": checkpoint_dir,
            "platform": platform,
            "nodes": nodes,
            "node-rank": node_rank,
            "leader": leader,
        }
        words = [f"--{name}={as_word(value)}" for name, value in options.items() if value is not None]
        words += [f"--setup={shlex.join(command_line(step))}" for step in setup]
        words += [*command_line(run_options), "--", *command_line(command)]
        self._on_event = on_event
        self._callbacks_error: BaseException | None = None
        self._owner = os.getpid()
        self._told: dict[str, Any] | None = None
        self._process: Future[subprocess.Popen[bytes]] = Future()
        self._outcome: Future[Outcome] = Future()
        # The job gets SIGTERM when the thread that started it ends, and the caller's may well end before the job does.
        threading.Thread(target=self._run, args=(words, dict(env or {}), folder, output), daemon=True).start()
        self._process.result()

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *_: object) -> None:
        # A forked child leaves the job to its parent.
        if os.getpid() == self._owner:
            self.stop()
            self._outcome.exception()

    def stop(self) -> None:
        """As a platform's SIGTERM would, so the workers get their grace period. It returns at once."""
        self._process.result().terminate()
        self._process.result().send_signal(signal.SIGCONT)

    def kill(self) -> None:
        """Ends it without a grace period. It returns at once."""
        self._process.result().kill()

    @overload
    def wait(self) -> Outcome: ...

    @overload
    def wait(self, timeout: float | None) -> Outcome | None: ...

    def wait(self, timeout: float | None = None) -> Outcome | None:
        """Returns None if the job still runs after `timeout` seconds."""
        try:
            self._outcome.exception(timeout)
        except StillRunning:
            return None
        return self._outcome.result()

    def status(self) -> Status:
        """It takes two seconds at most. The phase is "unknown" while the job does not answer."""
        process = self._process.result()
        if process.returncode is not None:
            return Status("ended")
        try:
            answer = ask("status", [f"--pid={process.pid}"])
        except Error:
            return Status("unknown" if process.poll() is None else "ended")
        workers = (WorkerStatus._make(worker[name] for name in WorkerStatus._fields) for worker in answer["workers"])
        return Status(answer["phase"], answer["attempt"], answer["stage"], tuple(workers))

    def _run(self, words: list[str], env: dict[str, str], folder: Path | None, output: Path | None) -> None:
        atexit.register(self.__exit__)
        try:
            with event_file() as events:
                self._process.set_result(start_muster(words, env, folder, output, events.fileno()))
                self._outcome.set_result(self._follow(events))
        except BaseException as error:
            (self._outcome if self._process.done() else self._process).set_exception(error)
        finally:
            atexit.unregister(self.__exit__)

    def _follow(self, events: IO[bytes]) -> Outcome:
        process = self._process.result()
        unfinished = b""
        returncode = None
        while returncode is None:
            time.sleep(SECONDS_BETWEEN_LOOKS)
            returncode = process.poll()
            *lines, unfinished = (unfinished + events.read()).split(b"\n")
            for line in lines:
                # A full disk may have cut one short.
                with contextlib.suppress(ValueError):
                    self._pass_on(json.loads(line))
        if self._callbacks_error is not None:
            raise self._callbacks_error
        return read_outcome(self._told, returncode)

    def _pass_on(self, line: dict[str, Any]) -> None:
        if line["event"] == "outcome":
            self._told = line
        elif self._on_event is not None and self._callbacks_error is None:
            try:
                self._on_event(read_event(line, self.stop))
            except BaseException as error:
                self._callbacks_error = error
                self.stop()


def event_file() -> IO[bytes]:
    """The caller may have closed its standard descriptors, whose numbers the job needs for its own."""
    with tempfile.TemporaryFile() as file:
        return open(fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3), "rb")


def start_muster(
    words: list[str], env: dict[str, str], folder: Path | None, output: Path | None, events: int
) -> subprocess.Popen[bytes]:
    # An emulator may be following the job too.
    event_files = f"{os.environ.get('MUSTER_EVENT_FILE', '')}\n/proc/self/fd/{events}"
    own = {"MUSTER_CALLER": str(os.getpid()), "MUSTER_EVENT_FILE": event_files}
    try:
        with contextlib.nullcontext() if output is None else open(output, "ab") as destination:
            return subprocess.Popen(
                [executable(), "run", *words],
                env={**os.environ, **env, **own},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=destination,
                stderr=destination,
                pass_fds=[events],
                start_new_session=True,  # A Ctrl-C is for the caller, who may want to stop only some of its jobs.
            )
    except OSError as error:
        raise Error(f"cannot start the job: {error}") from error
