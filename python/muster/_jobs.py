"""Checks and rehearses a job before it is submitted."""

from __future__ import annotations

import os
import re
import subprocess
from typing import Any, Literal, NamedTuple, Sequence

from muster._job_text import STANDARD_INPUT, JobText, job_text
from muster._program import Error, ask, run

USAGE_STATUS = 2
BAD_INPUT_STATUS = 78


class Finding(NamedTuple):
    """A problem of a job. `where` is "FILE:LINE", or for a dict or an object the keys that lead to it."""

    severity: Literal["error", "warning"]
    where: str
    message: str

    def __str__(self) -> str:
        return f"{self.where}: {self.severity}: {self.message}"


class Result(NamedTuple):
    """A rehearsal's exit status, and what Muster and all the replicas printed."""

    status: int
    output: str


def as_options(**values: object) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def as_word(value: object) -> str:
    if not isinstance(value, (str, int, float, os.PathLike)):
        raise TypeError(f"a command holds text, numbers and paths, but not a {type(value).__name__}; see pack_args")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def own_findings(given: JobText) -> list[Finding]:
    return [Finding("error", place, f"{place} {message}") for place, message in given.mistakes]


def check(job: object, *, platform: str | None = None, **run_arguments: Any) -> list[Finding]:
    """Returns a job's problems, each with its cure. Raises Error if it is no job that Muster can read.

    A job is a path, a dict, a list of Vertex AI's worker pools, or a cloud SDK's object. Further arguments are those
    that you would give to the `run` of a CustomContainerTrainingJob.
    """
    given = job_text(job, run_arguments)
    answer = ask("check", [*as_options(platform=platform), given.file], given.text)
    if failure := answer["files"][0]["failure"]:
        raise Error(failure)
    findings = own_findings(given)
    for found in answer["findings"]:
        is_in_object = given.file == STANDARD_INPUT and found["file"] == answer["files"][0]["file"]
        where = found["place"] if is_in_object else found["where"]
        findings.append(Finding(found["severity"], where or "the job", f"{found['message']}; cure: {found['cure']}"))
    return findings


def emulate(
    job: object = None,
    command: Sequence[str | float | os.PathLike[str]] = (),
    *,
    platform: str | None = None,
    nodes: int | None = None,
    distribution: str | None = None,
    output: str | os.PathLike[str] | None = None,
    faults: Sequence[str] = (),
    isolate: bool = False,
    max_trials: int | None = None,
    step: str | None = None,
    timeout: float = 3600,
    **run_arguments: Any,
) -> Result:
    """Runs a job on this machine, as `muster emulate` does with the options of these names. It contacts no cloud.

    With a job, `command` stands in for the image's entrypoint. Without one, each of the platform's nodes runs it.
    Raises Error if these arguments make no sense, or if the job still runs after `timeout` seconds.
    """
    if isinstance(command, str) or isinstance(faults, str):
        raise TypeError("command and faults are lists, and not one text")
    if job is None and run_arguments:
        raise TypeError(f"unexpected argument {next(iter(run_arguments))!r}")
    given = JobText("", "", []) if job is None else job_text(job, run_arguments)
    if job is not None and not given.file:
        raise Error("the job's path is empty")
    if given.mistakes:
        return Result(BAD_INPUT_STATUS, "".join(f"{finding}\n" for finding in own_findings(given)))
    storage = None if output is None else os.fspath(output)
    words = as_options(job=given.file or None, step=step, platform=platform, nodes=nodes, distribution=distribution)
    words += as_options(output=storage, isolate=isolate, max_trials=max_trials)
    words += [f"--fault={fault}" for fault in faults]
    done = run(["emulate", *words, "--", *map(as_word, command)], given.text, timeout, stderr=subprocess.STDOUT)
    # A replica's lines begin with its name, so this one is the emulator's own.
    refusal = re.search(r"^muster: error: (.*)", done.stdout, re.MULTILINE)
    if refusal and done.returncode == USAGE_STATUS:
        raise Error(refusal[1])
    return Result(done.returncode, done.stdout)
