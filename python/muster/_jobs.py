"""Checks and rehearses a job before it is submitted."""

from __future__ import annotations

import json
import os
import re
import subprocess
from typing import Any, Literal, Mapping, NamedTuple, Sequence, Union

from muster._arguments import as_plain_data
from muster._program import Error, ask, run

Job = Union[str, "os.PathLike[str]", Mapping[str, Any]]
STANDARD_INPUT = "-"
USAGE_STATUS = 2
# Muster reads JSON as YAML, which takes these for line breaks or refuses them. It also refuses escaped surrogates.
UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Finding(NamedTuple):
    """A problem of a job. `where` is "FILE:LINE", or for a dict the keys that lead to it."""

    severity: Literal["error", "warning"]
    where: str
    message: str

    def __str__(self) -> str:
        return f"{self.where}: {self.severity}: {self.message}"


class Result(NamedTuple):
    """A rehearsal's exit status, and what Muster and all the replicas printed."""

    status: int
    output: str


def file_and_input(job: Job) -> tuple[str, str]:
    """A dict goes through standard input, so that its relative paths start at the working folder."""
    if isinstance(job, Mapping):
        text = json.dumps(dict(job), default=as_plain_data, ensure_ascii=False, indent=1)
        return STANDARD_INPUT, UNSAFE_IN_YAML.sub(lambda letter: f"\\u{ord(letter[0]):04x}", text)
    if not isinstance(job, (str, os.PathLike)):
        raise TypeError(f"expected a job file's path, or its content as a dict, but got a {type(job).__name__}")
    path = os.fspath(job)
    return (f"./{path}" if path.startswith("-") else path), ""


def as_options(**values: object) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def as_word(value: object) -> str:
    if not isinstance(value, (str, int, float, os.PathLike)):
        raise TypeError(f"a command holds text, numbers and paths, but not a {type(value).__name__}; see pack_args")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def check(job: Job, *, platform: str | None = None) -> list[Finding]:
    """Returns a job's problems, each with its cure. Raises Error if it is no job that Muster can read."""
    file, text = file_and_input(job)
    findings = []
    for found in ask("check", [*as_options(platform=platform), file], text)["findings"]:
        where = found["place"] if file == STANDARD_INPUT else found["where"]
        findings.append(Finding(found["severity"], where or "the job", f"{found['message']}; cure: {found['cure']}"))
    return findings


def emulate(
    job: Job | None = None,
    command: Sequence[str | float | os.PathLike[str]] = (),
    *,
    platform: str | None = None,
    nodes: int | None = None,
    distribution: str | None = None,
    output: str | os.PathLike[str] | None = None,
    faults: Sequence[str] = (),
    isolate: bool = False,
    max_trials: int | None = None,
    timeout: float = 3600,
) -> Result:
    """Runs a job on this machine, as `muster emulate` does with the options of these names. It contacts no cloud.

    With a job, `command` stands in for the image's entrypoint. Without one, each of the platform's nodes runs it.
    Raises Error if these arguments make no sense, or if the job still runs after `timeout` seconds.
    """
    if isinstance(command, str) or isinstance(faults, str):
        raise TypeError("command and faults are lists, and not one text")
    file, text = (None, "") if job is None else file_and_input(job)
    storage = None if output is None else os.fspath(output)
    words = as_options(job=file, platform=platform, nodes=nodes, distribution=distribution)
    words += as_options(output=storage, isolate=isolate, max_trials=max_trials)
    words += [f"--fault={fault}" for fault in faults]
    done = run(["emulate", *words, "--", *map(as_word, command)], text, timeout, stderr=subprocess.STDOUT)
    # A replica's lines begin with its name, so this one is the emulator's own.
    refusal = re.search(r"^muster: error: (.*)", done.stdout, re.MULTILINE)
    if refusal and done.returncode == USAGE_STATUS:
        raise Error(refusal[1])
    return Result(done.returncode, done.stdout)
