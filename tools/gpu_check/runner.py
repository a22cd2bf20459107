"""Runs one step's commands, within the step's time."""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent.parent
Command = Sequence[str | Path]


class StepFailed(Exception):
    pass


def require(condition: object, problem: str) -> None:
    if not condition:
        raise StepFailed(problem)


def environment() -> dict[str, str]:
    """NVIDIA's wheels come first: PyTorch's cuBLAS fails with a cuBLASLt of another version, such as the toolkit's."""
    wheels = [str(folder) for site in sys.path for folder in sorted(Path(site).glob("nvidia/*/lib"))]
    libraries = [*wheels, os.environ.get("LD_LIBRARY_PATH", ""), "/usr/local/cuda/lib64"]
    return {
        **os.environ,
        "PATH": f"{BUNDLE}/bin:{os.environ['PATH']}:/usr/local/cuda/bin",
        "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
    }


class Process:
    """A running command. Its output is shown as it is read."""

    def __init__(self, command: Command, folder: Path, deadline: float) -> None:
        self.output = ""
        self._deadline = deadline
        self._popen = subprocess.Popen(
            command,
            cwd=folder,
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def _read(self) -> bool:
        """Returns False at the end of the output."""
        assert self._popen.stdout is not None
        seconds_left = self._deadline - time.monotonic()
        require(seconds_left > 0 and select.select([self._popen.stdout], [], [], seconds_left)[0], "its time ran out")
        text = os.read(self._popen.stdout.fileno(), 65536).decode(errors="replace")
        print(text, end="", flush=True)
        self.output += text
        return text != ""

    def wait_for(self, pattern: str) -> re.Match[str]:
        while not (found := re.search(pattern, self.output)):
            require(self._read(), f"the command ended without printing {pattern!r}")
        return found

    def wait(self) -> int:
        while self._read():
            pass
        return self._popen.wait(max(1, self._deadline - time.monotonic()))

    def terminate(self) -> None:
        self._popen.terminate()

    def kill(self) -> None:
        if self._popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._popen.pid, signal.SIGKILL)


class Runner:
    """Nothing that it has started outlives close()."""

    def __init__(self, folder: Path, seconds: float, is_rehearsal: bool) -> None:
        self.folder = folder
        self.is_rehearsal = is_rehearsal
        self.figures: dict[str, float | None] = {}
        self._deadline = time.monotonic() + seconds
        self._started: list[Process] = []

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def start(self, command: Command) -> Process:
        self._started.append(Process(command, self.folder, self._deadline))
        return self._started[-1]

    def run(self, command: Command) -> str:
        """The output of a command that must succeed."""
        process = self.start(command)
        status = process.wait()
        require(status == 0, f"{Path(command[0]).name} exited with status {status}")
        return process.output

    def close(self) -> None:
        for process in self._started:
            process.kill()
