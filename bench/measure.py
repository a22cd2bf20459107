"""Timing, memory and interleaving for the benchmarks."""

import contextlib
import math
import os
import signal
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

DEADLINE = 600

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-np", "2"]

# With the store that torchrun shares by default, new workers read the dead ones' addresses, and fail or hang.
WITH_FRESH_STORE = ["env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1"]

# Loopback only, and nothing inherited that a launcher would act on.
KEPT = {name: os.environ[name] for name in ("HOME", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES") if name in os.environ}
ENV = {"PATH": "/usr/bin:/bin", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", **KEPT}


class CommandFailed(Exception):
    pass


@dataclass
class Row:
    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and not self.value >= self.at_least
        return too_low or (self.at_most is not None and not self.value <= self.at_most)

    def as_json(self) -> dict[str, object]:
        return {
            "name": self.name.strip(),
            "value": None if math.isnan(self.value) else self.value,
            "has_target": self.at_least is not None or self.at_most is not None,
            "missed": self.missed,
        }

    def __str__(self) -> str:
        target = "" if self.at_least is None else f"at least {self.at_least:g}"
        target += "" if self.at_most is None else f"at most {self.at_most:g}"
        return f"{self.name:<60}{self.value:>10.5g} {self.unit:<10}{target}{'  MISSED' if self.missed else ''}"


@dataclass
class Bench:
    muster: str
    python: str
    peers_python: str
    data: str
    scratch: Path
    rounds: int
    deadline: float = math.inf  # by time.monotonic(), for the races
    earlier_muster: str | None = None  # another build, which joins the CPU's races
    ft_launcher: str | None = None
    is_rehearsal: bool = False  # the GPU's races are tiny, and their peers run on the CPU

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def torchrun(self, ranks: int) -> list[str]:
        place = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
        return [self.python, "-m", "torch.distributed.run", "--nproc-per-node", str(ranks), *place]


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def output_of(command: list[str], seconds: float = DEADLINE) -> str:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=ENV, stdout=pipe, stderr=pipe, text=True, start_new_session=True) as process:
        try:
            output, errors = process.communicate(timeout=min(seconds, DEADLINE))
        except subprocess.TimeoutExpired:
            raise CommandFailed(f"{' '.join(command)} ran out of time") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode != 0:
        raise CommandFailed(f"{' '.join(command)} failed with status {process.returncode}:\n{errors[-4000:]}")
    return output


def seconds_of(command: list[str]) -> float:
    start = time.perf_counter()
    output_of(command)
    return time.perf_counter() - start


def interleave(rounds: int, contestants: Mapping[str, Callable[[], float]]) -> dict[str, list[float]]:
    """Takes turns, so that a busy moment of the machine hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, measure in contestants.items():
            samples[name].append(measure())
    return samples


def median_ratio(numerators: list[float], denominators: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def family(pid: int) -> list[int]:
    pids = [pid]
    for parent in pids:
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            pids += map(int, children.read_text().split())
    return pids


def launcher_pss_mb(launcher: list[str], workers: int) -> float:
    """The summed PSS of the launcher's own processes while its workers run."""
    command = [*launcher, "/bin/sh", "-c", "echo up; exec sleep 600"]
    with subprocess.Popen(command, env=ENV, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        for _ in range(workers):
            process.stdout.readline()
        kilobytes = 0
        for pid in family(process.pid):
            if Path(f"/proc/{pid}/comm").read_text().strip() not in ("sh", "sleep"):
                kilobytes += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        process.terminate()
    return kilobytes * 1024 / 1e6
