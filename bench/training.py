"""The trainer beside PyTorch, and its all-reduce beside mpirun's."""

import json
import math
import statistics
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from measure import MPIRUN, Bench, CommandFailed, Row, free_port, median_ratio, output_of

HERE = Path(__file__).parent
Results = dict[str, list[dict[str, float]]]


def take_turns(bench: Bench, commands: dict[str, list[str]]) -> tuple[Results, set[str]]:
    """Each command's results by round, and those that failed. One that fails drops out, and the others go on."""
    results: Results = {name: [] for name in commands}
    running = dict(commands)
    for _ in range(bench.rounds):
        start = time.monotonic()
        for name, command in list(running.items()):
            try:
                output = output_of(command, bench.seconds_left())
            except CommandFailed as failure:
                print(f"{name} dropped out: {failure}", flush=True)
                del running[name]
                continue
            is_muster = name.startswith("muster")
            report = (bench.scratch / "metrics.json").read_text() if is_muster else output.splitlines()[-1]
            results[name].append(json.loads(report))
        if time.monotonic() - start > bench.seconds_left():
            break
    return results, commands.keys() - running.keys()


def median_or_nan(values: list[float]) -> float:
    """NaN misses every target."""
    return statistics.median(values) if values else math.nan


def race(
    bench: Bench,
    title: str,
    commands: dict[str, list[str]],
    goals: dict[str, float],
    as_accurate_as: dict[str, float] | None = None,
) -> tuple[list[Row], float]:
    """Muster, which comes first, against the others. Also returns its median rate.

    Its accuracy must be within a margin of the lowest of `as_accurate_as`, by default within a point of all the others.
    """
    results, failed = take_turns(bench, commands)
    rates = {name: [result["samples_per_second"] for result in rounds] for name, rounds in results.items()}
    accuracy = {name: rounds[-1]["accuracy"] for name, rounds in results.items() if rounds}
    rows = [
        Row(f"{title}: {name} (median of {len(samples)})", median_or_nan(samples), "samples/s")
        for name, samples in rates.items()
    ]
    for name, goal in goals.items():
        ratios = [ours / theirs for ours, theirs in zip(rates["muster"], rates[name], strict=False)]
        rows.append(Row(f"  muster / {name}", median_or_nan(ratios), at_least=goal))
    margins = as_accurate_as or dict.fromkeys(goals, 0.01)
    least = min((accuracy[name] - margin for name, margin in margins.items() if name in accuracy), default=math.nan)
    rows.append(Row("  muster's accuracy", accuracy.get("muster", math.nan), at_least=least))
    if "muster" in failed:
        rows.append(Row("  muster's runs that failed", 1, at_most=0))
    return rows, median_or_nan(rates["muster"])


def our_job(bench: Bench, *options: str) -> list[str]:
    return [bench.muster, "train", "--data", bench.data, "--output", str(bench.scratch), *options]


def their_job(bench: Bench, ranks: int, threads: int, *options: str) -> list[str]:
    return [
        "env",
        f"OMP_NUM_THREADS={threads}",
        *bench.torchrun(ranks),
        str(HERE / "torch_ddp_mlp.py"),
        "--data",
        bench.data,
        *options,
    ]


def main_job(bench: Bench) -> Iterator[Row]:
    emulate = [bench.muster, "emulate", "--platform", "vertex", "--nodes", "2", "--"]
    commands = {"muster": [*emulate, *our_job(bench, "--device", "cpu")], "PyTorch": their_job(bench, 2, 1)}
    yield from race(bench, "two emulated nodes", commands, {"PyTorch": 1.2})[0]


def cpu(bench: Bench) -> Iterator[Row]:
    output_of(["cc", "-O2", "-march=native", str(HERE / "peak.c"), "-o", str(bench.scratch / "peak")])
    peak = max(float(output_of([str(bench.scratch / "peak")]).split()[0]) for _ in range(5))
    yield Row("one core's FMA peak", peak, "GFLOP/s")
    for hidden, batch, goals in [("512,256", 256, (3.0, 1.0)), ("128,64", 64, (15.0, 2.0))]:
        options = ["--hidden", hidden, "--batch-size", str(batch), "--device", "cpu"]
        peers = {
            "PyTorch, 2 ranks": their_job(bench, 2, 1, *options),
            "PyTorch, 2 threads": their_job(bench, 1, 2, *options),
        }
        commands = {"muster": our_job(bench, *options, "--procs-per-node", "2"), **peers}
        targets = dict(zip(peers, goals, strict=True))
        if bench.earlier_muster:
            commands["muster, earlier"] = [bench.earlier_muster, *commands["muster"][1:]]
            targets["muster, earlier"] = 1.0
        rows, rate = race(bench, f"{hidden} by {batch}", commands, targets)
        yield from rows
        # Three products for each layer, but the first needs no gradient of its input.
        weights = [a * b for a, b in pairwise([784, *map(int, hidden.split(",")), 10])]
        yield Row("  share of two cores' peak", 100 * rate * 2 * (3 * sum(weights) - weights[0]) / (2e9 * peak), "%")


def cpu_bf16(bench: Bench) -> Iterator[Row]:
    if "avx512_bf16" not in Path("/proc/cpuinfo").read_text().split():
        print("cpu_bf16 is left out, since this processor lacks AVX512_BF16", flush=True)
        return
    ours = our_job(bench, "--device", "cpu", "--procs-per-node", "2")
    commands = {
        "muster": [*ours, "--precision", "bf16"],
        "muster in fp32": ours,
        "PyTorch, 2 threads": their_job(bench, 1, 2),
    }
    goals = {"muster in fp32": 1.4, "PyTorch, 2 threads": 3.0}
    yield from race(bench, "512,256 by 256, bf16", commands, goals, as_accurate_as={"muster in fp32": 0.003})[0]


def on_a_gpu(bench: Bench, hidden: str, batch: int, precision: str, epochs: int, goals: dict[str, float]) -> list[Row]:
    peers_device, compiler = "cuda", ["--compile", "reduce-overhead"]
    if bench.is_rehearsal:
        hidden, batch, epochs, goals = "16", 32, 2, dict.fromkeys(goals, 0.0)
        peers_device, compiler = "cpu", []
    options = ["--hidden", hidden, "--batch-size", str(batch), "--epochs", str(epochs), "--precision", precision]
    theirs = ["--data", bench.data, *options, "--device", peers_device]
    # Without torchrun, which would take seconds to start, and would leave its worker behind when it is killed.
    alone = ["env", "RANK=0", "LOCAL_RANK=0", "WORLD_SIZE=1", "MASTER_ADDR=127.0.0.1", f"MASTER_PORT={free_port()}"]
    eager = [*alone, bench.python, str(HERE / "torch_ddp_mlp.py"), *theirs]
    commands = {
        "muster": our_job(bench, *options, "--device", "cuda", "--procs-per-node", "1"),
        "one graph": [bench.python, str(HERE / "torch_graph_mlp.py"), *theirs],
        "eager": eager,
        "compiled": [*eager, *compiler],
    }
    return race(bench, f"{hidden} by {batch}, {precision}", commands, goals)[0]


def gpu_default(bench: Bench) -> Iterator[Row]:
    yield from on_a_gpu(bench, "512,256", 256, "tf32", 20, {"one graph": 1.0, "eager": 5.0, "compiled": 2.0})


def gpu_small(bench: Bench) -> Iterator[Row]:
    yield from on_a_gpu(bench, "128,64", 64, "tf32", 10, {"one graph": 1.0, "eager": 5.0, "compiled": 2.0})


def gpu_wide(bench: Bench) -> Iterator[Row]:
    yield from on_a_gpu(bench, "4096,4096,4096", 8192, "bf16", 40, {"one graph": 1.0, "eager": 1.1, "compiled": 1.1})


def all_reduce(bench: Bench) -> Iterator[Row]:
    program = str(bench.scratch / "mpi_allreduce")
    output_of(["mpicc", "-O2", str(HERE / "mpi_allreduce.c"), "-o", program])

    def ours() -> dict[int, float]:
        output = output_of([bench.muster, "bench", "--procs-per-node", "2", "--device", "cpu", "--json"])
        return {size["bytes"]: size["seconds"] for size in json.loads(output[output.index("{") :])["sizes"]}

    def theirs() -> dict[int, float]:
        return {
            int(size): float(seconds) for size, seconds in map(str.split, output_of([*MPIRUN, program]).splitlines())
        }

    rounds = [(ours(), theirs()) for _ in range(3 * bench.rounds)]
    for size in rounds[0][0]:
        mine, peer = ([times[side][size] for times in rounds] for side in (0, 1))
        yield Row(
            f"all-reduce {size:,} bytes in {1e6 * statistics.median(mine):.1f} us: muster / mpirun",
            median_ratio(mine, peer),
            at_most=1.1,
        )
