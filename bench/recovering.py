"""From a crash or a node's loss to the first new step of resumable_ddp.py, beside torchrun."""

import contextlib
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from measure import (
    DEADLINE,
    ENV,
    WITH_FRESH_STORE,
    Bench,
    CommandFailed,
    Row,
    family,
    free_port,
    interleave,
    median_ratio,
)

SCRIPT = Path(__file__).resolve().with_name("resumable_ddp.py")
ENDLESS = 1_000_000
STEPS_BEFORE_THE_FAULT = 50
SECONDS_BETWEEN_LOOKS = 0.05  # The steps carry their own times, so this adds nothing to a figure.


class Step(NamedTuple):
    time: float
    world_size: int
    attempt: str


class Job:
    """The script under one launcher for each node."""

    def __init__(self, bench: Bench, launchers: list[list[str]], script_options: Sequence[str] = ()) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=bench.scratch))
        self.log = self.folder / "log"
        self.has_standbys = "--standby" in launchers[0]
        script = [str(SCRIPT), str(self.folder), str(ENDLESS), *script_options]
        with self.log.open("ab") as log:
            self.nodes = [
                subprocess.Popen([*launcher, *script], env=ENV, stdout=log, stderr=log) for launcher in launchers
            ]

    def steps(self) -> list[Step]:
        path = self.folder / "steps"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [Step(float(when), int(size), attempt) for when, _, size, attempt in map(str.split, lines)]

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + DEADLINE
        while not condition():
            if time.monotonic() > deadline or self.nodes[0].poll() is not None:
                raise CommandFailed(f"the job did not go on:\n{self.log.read_text()[-4000:]}")
            time.sleep(SECONDS_BETWEEN_LOOKS)

    def warm_up(self, world_size: int) -> None:
        self.wait_until(lambda: sum(step.world_size == world_size for step in self.steps()) >= STEPS_BEFORE_THE_FAULT)
        if self.has_standbys:
            self.wait_until(lambda: self.log.read_text().count("muster: standby:") >= len(self.nodes))

    def time_of_first(self, is_new: Callable[[Step], bool]) -> float:
        self.wait_until(lambda: any(map(is_new, self.steps())))
        return next(filter(is_new, self.steps())).time

    def kill(self, node: int) -> None:
        if self.nodes[node].poll() is not None:
            return
        for pid in family(self.nodes[node].pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.nodes[node].wait(DEADLINE)

    def close(self) -> None:
        for node in range(len(self.nodes)):
            self.kill(node)


def after_a_crash(bench: Bench, launcher: list[str], script_options: Sequence[str]) -> float:
    with contextlib.closing(Job(bench, [launcher], script_options)) as job:
        job.warm_up(world_size=2)
        (job.folder / "crash").touch()
        resumed = job.time_of_first(lambda step: step.attempt != "0")
        return resumed - float((job.folder / "crashed").read_text())


def after_a_loss(bench: Bench, launchers: list[list[str]]) -> float:
    with contextlib.closing(Job(bench, launchers)) as job:
        job.warm_up(world_size=3)
        lost = time.time()
        job.kill(2)
        return job.time_of_first(lambda step: step.world_size == 2 and step.time > lost) - lost


def elastic_torchrun(bench: Bench, port: int, *options: str) -> list[str]:
    meeting = ["--rdzv-backend", "c10d", "--rdzv-endpoint", f"127.0.0.1:{port}", "--local-addr", "127.0.0.1"]
    return [*WITH_FRESH_STORE, bench.python, "-m", "torch.distributed.run", *meeting, "--max-restarts", "3", *options]


def crash_of_script(bench: Bench, title: str, script_options: Sequence[str]) -> Iterator[Row]:
    def muster(*options: str) -> float:
        launcher = [bench.muster, "run", "--procs-per-node", "2", "--max-restarts", "3", *options, "--", bench.python]
        return after_a_crash(bench, launcher, script_options)

    def torchrun() -> float:
        return after_a_crash(bench, elastic_torchrun(bench, free_port(), "--nproc-per-node", "2"), script_options)

    seconds = interleave(
        bench.rounds, {"muster --standby": lambda: muster("--standby"), "muster": muster, "torchrun": torchrun}
    )
    for name, samples in seconds.items():
        yield Row(f"{title}: {name}", statistics.median(samples), "s")
    ratio = median_ratio(seconds["torchrun"], seconds["muster --standby"])
    yield Row("  torchrun / muster --standby", ratio, at_least=20)


def crash(bench: Bench) -> Iterator[Row]:
    """Without a handler the survivor dies of SIGTERM at once. With one, both launchers wait for Python to exit."""
    yield from crash_of_script(bench, "from a crash to the first new step", [])
    yield from crash_of_script(bench, "the same with a SIGTERM handler", ["--handle-sigterm"])


def node_loss(bench: Bench) -> Iterator[Row]:
    """Both have a last call of one second, since torchrun allows none shorter."""

    def muster(*options: str) -> list[list[str]]:
        cluster = ["--nodes", "3", "--leader", f"127.0.0.1:{free_port()}", "--min-nodes", "2", "--last-call", "1s"]
        return [[bench.muster, "run", *cluster, "--node-rank", node, *options, "--", bench.python] for node in "012"]

    def torchrun() -> list[list[str]]:
        port = free_port()
        settings = [f"last_call_timeout=1,is_host={node == 0}" for node in range(3)]
        return [elastic_torchrun(bench, port, "--nnodes", "2:3", "--rdzv-conf", setting) for setting in settings]

    seconds = interleave(
        bench.rounds,
        {
            "muster --standby": lambda: after_a_loss(bench, muster("--standby")),
            "muster": lambda: after_a_loss(bench, muster()),
            "torchrun": lambda: after_a_loss(bench, torchrun()),
        },
    )
    for name, samples in seconds.items():
        yield Row(f"from a node's loss to the first new step: {name}", statistics.median(samples), "s")
    for name in ("muster --standby", "muster"):
        yield Row(f"  torchrun / {name}", median_ratio(seconds["torchrun"], seconds[name]))
