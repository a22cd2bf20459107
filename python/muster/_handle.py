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
from typing import IO, Any, Callable, Mapping, Sequence, Union, overload

from muster._job_records import Event, Outcome, Status, WorkerStatus, read_event, read_outcome
from muster._jobs import as_word
from muster._program import Error, ask, executable
from muster._sigterm import deferred_sigterm

SECONDS_BETWEEN_LOOKS = 0.02

Path = Union[str, "os.PathLike[str]"]
Words = Sequence[Union[Path, float]]


def command_line(words: Words) -> list[str]:
    if isinstance(words, str):
        raise TypeError("a command is a list of words, and not one text")
    return [as_word(word) for word in words]


class Job:
    """A running job, or on a platform of several nodes, this replica's part of it.

    The keywords up to `run_options` are the options of `muster run` with those names, and times are in seconds.
    `on_event` is called on another thread, in order. If it raises, the job is stopped, and wait() raises the same.
    The job is stopped and awaited at the end of a `with` block, when Python exits, and at SIGTERM.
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
        self._has_been_awaited = False
        self._end: dict[str, Any] | None = None
        self._told: dict[str, Any] | None = None
        self._process: Future[subprocess.Popen[bytes]] = Future()
        self._outcome: Future[Outcome] = Future()
        deferred_sigterm.install()
        # The job gets SIGTERM when the thread that started it ends, and the caller's may well end before the job does.
        threading.Thread(target=self._run, args=(words, dict(env or {}), folder, output), daemon=True).start()
        self._process.result()

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *_: object) -> None:
        # A forked child leaves the job to its parent.
        if os.getpid() == self._owner and not self._has_been_awaited:
            self.stop()
            self.wait()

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
            self._outcome.exception(None if timeout is None else min(timeout, threading.TIMEOUT_MAX))
        except StillRunning:
            return None
        self._has_been_awaited = True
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
            with deferred_sigterm.while_running(self), event_file() as events:
                self._process.set_result(start_muster(words, env, folder, output, events.fileno()))
                outcome = self._follow(events)
            self._outcome.set_result(outcome)
        except BaseException as error:
            (self._outcome if self._process.done() else self._process).set_exception(error)
        finally:
            atexit.unregister(self.__exit__)

    def _follow(self, events: IO[bytes]) -> Outcome:
        process = self._process.result()
        unfinished = b""
        returncode = None
        has_passed_sigterm_on = False
        while returncode is None:
            time.sleep(SECONDS_BETWEEN_LOOKS)
            if deferred_sigterm.has_come and not has_passed_sigterm_on:
                has_passed_sigterm_on = True
                self.stop()
            returncode = process.poll()
            *lines, unfinished = (unfinished + events.read()).split(b"\n")
            for line in lines:
                # A full disk may have cut one short.
                with contextlib.suppress(ValueError):
                    self._pass_on(json.loads(line))
        if self._end is not None:
            self._call_back(self._end)
        if self._callbacks_error is not None:
            raise self._callbacks_error
        return read_outcome(self._told, returncode)

    def _pass_on(self, line: dict[str, Any]) -> None:
        if line["event"] == "outcome":
            self._told = line
        elif line["event"] == "end":
            self._end = line  # The workers' last metrics follow it in the journal.
        else:
            self._call_back(line)

    def _call_back(self, line: dict[str, Any]) -> None:
        if self._on_event is None or self._callbacks_error is not None:
            return
        try:
            self._on_event(read_event(line, self.stop))
        except BaseException as error:
            self._callbacks_error = error
            self.stop()


def event_file() -> IO[bytes]:
    """The caller may have closed its standard descriptors, whose numbers the job needs for its own."""
    with tempfile.TemporaryFile() as file:
        return open(fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3), "rb")


def heed_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def start_muster(
    words: list[str], env: dict[str, str], folder: Path | None, output: Path | None, events: int
) -> subprocess.Popen[bytes]:
    # An emulator may be following the job too.
    event_files = f"{os.environ.get('MUSTER_EVENT_FILE', '')}\n/proc/self/fd/{events}"
    own = {"MUSTER_CALLER": str(os.getpid()), "MUSTER_EVENT_FILE": event_files}
    if folder is not None:
        own["PWD"] = os.path.abspath(folder)
    # An ignored signal stays ignored in the child, which would then miss an early stop.
    ignores_sigterm = signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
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
                preexec_fn=heed_sigterm if ignores_sigterm else None,
                start_new_session=True,  # A Ctrl-C is for the caller, who may want to stop only some of its jobs.
            )
    except OSError as error:
        raise Error(f"cannot start the job: {error}") from error
