"""Runs the `muster` program that was installed with this package."""

from __future__ import annotations

import json
import os
import subprocess
from typing import Any, Sequence

# Muster gives its workers a grace period, and this must outlast the longest platform's default.
SECONDS_TO_STOP = 150
SECONDS_TO_ANSWER = 60


class Error(Exception):
    """Muster could not do what was asked. The message says why."""


def executable() -> str:
    """This package is in PREFIX/lib/python3.N/site-packages, or in PREFIX/lib/muster/packages."""
    beside = os.path.normpath(os.path.join(os.path.dirname(__file__), "../../../../bin/muster"))
    return beside if os.path.isfile(beside) else "muster"


def stop(process: subprocess.Popen[str]) -> str:
    """Ends it as a platform would, and returns its output."""
    process.terminate()
    try:
        return process.communicate(timeout=SECONDS_TO_STOP)[0]
    finally:
        process.kill()


def run(words: Sequence[str], stdin: str, timeout: float, stderr: int) -> subprocess.CompletedProcess[str]:
    command = [executable(), *words]
    # So that a rehearsal ends with this process, however that ends.
    env = {**os.environ, "MUSTER_CALLER": str(os.getpid())}
    try:
        process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise Error(f"cannot start the muster program: {error}") from error
    with process:
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise Error(f"`muster {words[0]}` was stopped after {timeout:g} s. Its output:\n{stop(process)}") from None
        except BaseException:
            stop(process)
            raise
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def ask(command: str, words: Sequence[str] = (), stdin: str = "") -> Any:
    """Returns the JSON that a command prints."""
    done = run([command, "--json", *words], stdin, SECONDS_TO_ANSWER, stderr=subprocess.PIPE)
    if not done.stdout:
        reason = done.stderr.strip().replace("muster: error: ", "", 1)
        raise Error(reason or f"`muster {command}` ended with status {done.returncode}")
    return json.loads(done.stdout)
