"""What a Job tells its caller, and how that is read from Muster's JSON."""

from __future__ import annotations

import signal
from typing import Any, Callable, Literal, NamedTuple

from muster._program import Error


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
        if returncode > 0:
            return Outcome("lost", returncode, f"muster exited with status {returncode}")
        summary = f"muster was killed by {signal.Signals(-returncode).name}"
        return Outcome("signal" if was_stopped else "lost", 128 - returncode, summary)
    culprit = None
    if failure["replica"] and failure["kind"] != "signal":
        facts = {**failure, **(failure["location"] or {})}
        culprit = Culprit._make(facts.get(name) for name in Culprit._fields)
    return Outcome(failure["kind"], failure["status"], failure["summary"], culprit, failure["cause"], failure["cure"])
