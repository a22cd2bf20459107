"""Starting, failing, restarting and passing output on, beside torchrun and mpirun."""

import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from measure import (
    DEADLINE,
    ENV,
    MPIRUN,
    Bench,
    Row,
    free_port,
    interleave,
    launcher_pss_mb,
    median_ratio,
    output_of,
    seconds_of,
)


def launcher(bench: Bench) -> list[str]:
    return [bench.muster, "run", "--procs-per-node", "2", "--"]


def startup(bench: Bench) -> Iterator[Row]:
    seconds = interleave(
        3 * bench.rounds,
        {
            "muster": lambda: seconds_of([*launcher(bench), "/bin/true"]),
            "torchrun": lambda: seconds_of([*bench.torchrun(2), "--no-python", "/bin/true"]),
            "mpirun": lambda: seconds_of([*MPIRUN, "/bin/true"]),
        },
    )
    for name, samples in seconds.items():
        yield Row(f"start 2 workers: {name}", 1000 * statistics.median(samples), "ms")
    yield Row("  torchrun / muster", median_ratio(seconds["torchrun"], seconds["muster"]), at_least=100)
    yield Row("  mpirun / muster", median_ratio(seconds["mpirun"], seconds["muster"]), at_least=4)
    yield Row("launcher's PSS: muster", launcher_pss_mb(launcher(bench), 2), "MB", at_most=10)
    yield Row("launcher's PSS: torchrun", launcher_pss_mb([*bench.torchrun(2), "--no-python"], 2), "MB")
    yield Row("launcher's PSS: mpirun", launcher_pss_mb(MPIRUN, 2), "MB")


def hook(bench: Bench) -> Iterator[Row]:
    """What the start-up hook adds to a Python's start."""
    installed = Path(bench.muster).resolve().parent.parent / "lib/muster/python"
    (bench.scratch / "own.py").touch()

    def added_ms(name: str, settings: list[str], program: str) -> float:
        folder = shutil.copytree(installed, bench.scratch / name, ignore=shutil.ignore_patterns("__pycache__"))
        python = ["env", "MUSTER_CHANNEL=unused", *settings]
        seconds = interleave(
            40 * bench.rounds,
            {
                "with": lambda: seconds_of([*python, f"PYTHONPATH={folder}", bench.python, "-c", program]),
                "without": lambda: seconds_of([*python, bench.python, "-c", program]),
            },
        )
        pairs = zip(seconds["with"], seconds["without"], strict=True)
        return 1000 * statistics.median(first - second for first, second in pairs)

    # Python sets its compiler up for the first module that has no bytecode, whether that is the hook or another.
    read_only = ["PYTHONDONTWRITEBYTECODE=1"]
    yield Row("the hook, where Python may keep its bytecode", added_ms("kept", [], "pass"), "ms", at_most=2)
    yield Row("  where it may not, with `import own`", added_ms("own", read_only, "import own"), "ms", at_most=2)
    yield Row("  where it may not, with `pass`", added_ms("bare", read_only, "pass"), "ms")


TINY_STEPS = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.Linear(4, 1)
optimizer, rows, seconds = torch.optim.SGD(model.parameters(), lr=0), torch.ones(1, 4), []
for _ in range(5000):
    began = time.perf_counter()
    model(rows).sum().backward()
    optimizer.step()
    seconds.append(time.perf_counter() - began)
print("step", sorted(seconds)[len(seconds) // 2])
"""


def hooked_step(bench: Bench) -> Iterator[Row]:
    """A step with next to no arithmetic and no collective, in which any cost of the hook would show."""

    def step(*options: str) -> float:
        command = [bench.muster, "run", "--procs-per-node", "2", *options, "--", bench.python, "-c", TINY_STEPS]
        return statistics.mean(map(float, re.findall(r"step (\S+)", output_of(command))))

    seconds = interleave(bench.rounds, {"with": step, "without": lambda: step("--no-python-hook")})
    yield Row("a tiny step in a world, with the hook", 1e6 * statistics.median(seconds["with"]), "µs")
    yield Row("  with / without", median_ratio(seconds["with"], seconds["without"]), at_most=1.05)


def after_a_death(bench: Bench, restarts: int) -> float:
    """From the last act of a worker on node 1 until both replicas have exited, or both workers run again."""
    ready = bench.scratch / f"ready-{time.time_ns()}"
    script = f"""[ $MUSTER_ATTEMPT = 1 ] && exec date +again=%s.%N
        [ $RANK = 0 ] && touch {ready} && exec sleep 600
        until [ -e {ready} ]; do sleep 0.01; done; date +death=%s.%N; exit 1"""
    common = [
        "--nodes",
        "2",
        "--leader",
        f"127.0.0.1:{free_port()}",
        "--max-restarts",
        str(restarts),
        "sh",
        "-c",
        script,
    ]
    replicas = [
        subprocess.Popen(
            [bench.muster, "run", "--node-rank", node, *common],
            env=ENV,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        for node in "01"
    ]
    output = "".join(replica.communicate(timeout=DEADLINE)[0] for replica in replicas)
    exited = time.time()
    assert [replica.returncode for replica in replicas] == [1 - restarts] * 2
    end = max(map(float, re.findall(r"again=(\S+)", output))) if restarts else exited
    return end - float(re.findall(r"death=(\S+)", output)[0])


def failures(bench: Bench) -> Iterator[Row]:
    seconds = interleave(
        3 * bench.rounds,
        {"all have exited": lambda: after_a_death(bench, 0), "all run again": lambda: after_a_death(bench, 1)},
    )
    for name, samples in seconds.items():
        yield Row(f"from a worker's death until {name}", 1000 * statistics.median(samples), "ms", at_most=250)


def gathering(bench: Bench) -> Iterator[Row]:
    command = [bench.muster, "emulate", "--platform", "local", "--nodes", "256", "--", "muster", "run", "true"]
    seconds = [seconds_of(command) for _ in range(bench.rounds)]
    yield Row("256 replicas start, gather, run and end", statistics.median(seconds), "s", at_most=3)


def output(bench: Bench) -> Iterator[Row]:
    lines, payload, log = 1_000_000, bench.scratch / "payload", bench.scratch / "log"
    payload.write_bytes((b"x" * 99 + b"\n") * lines)

    def megabytes_per_second(start: list[str]) -> float:
        """From the first worker's start, so that the launcher's own start-up does not count."""
        with log.open("wb") as file:
            command = [*start, "sh", "-c", f"date +start=%s.%N; exec cat {payload}"]
            subprocess.run(command, env=ENV, stdout=file, stderr=subprocess.DEVNULL, check=True, timeout=DEADLINE)
        end, text = time.time(), log.read_bytes()
        assert text.count(b"x" * 99 + b"\n") == 2 * lines
        return 2 * lines * 100 / 1e6 / (end - min(map(float, re.findall(rb"start=(\S+)", text))))

    tee = ["--no-python", "--tee", "3", "--log-dir", str(bench.scratch / "torchrun")]
    rates = interleave(
        bench.rounds,
        {
            "muster": lambda: megabytes_per_second(launcher(bench)),
            "torchrun": lambda: megabytes_per_second([*bench.torchrun(2), *tee]),
        },
    )
    for name, samples in rates.items():
        yield Row(f"labelled output: {name}", statistics.median(samples), "MB/s")
    yield Row("  muster / torchrun", median_ratio(rates["muster"], rates["torchrun"]), at_least=5)


def doctor(bench: Bench) -> Iterator[Row]:
    seconds = [seconds_of([bench.muster, "doctor", "--python", bench.python]) for _ in range(bench.rounds)]
    yield Row("the doctor on a PyTorch install", 1000 * statistics.median(seconds), "ms", at_most=200)


def preflight(bench: Bench) -> Iterator[Row]:
    job = [bench.muster, "emulate", "--platform", "slurm", "--nodes", "2", "--", "muster", "run", "--preflight"]
    seconds = [seconds_of(job) for _ in range(bench.rounds)]
    yield Row("the preflight of two CPU nodes", statistics.median(seconds), "s", at_most=10)
