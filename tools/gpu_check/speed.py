"""The steps that measure. Each leaves its figures with the runner before it judges them."""

import json
import socket
import sys
import time
from typing import Any

from gpu_check import sample
from gpu_check.runner import BUNDLE, Runner, require

# The layout and the time are those of the preflight's product. Its result is in floats, and this one's is in bf16.
TORCH_PRODUCT = """
import sys, time, torch
device, side, repeats = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
a, b = (torch.randint(-45, 46, (side, side), device=device).bfloat16() for _ in range(2))
rates = []
for _ in range(20):
    start = time.perf_counter()
    for _ in range(repeats):
        product = a.T @ b
    product[0, 0].item()
    rates.append(2 * side**3 * repeats / (time.perf_counter() - start))
print(max(rates[10:]))
"""


def race(part: str, runner: Runner) -> str:
    # It stops by itself a little earlier, so that it still gives what it has measured.
    limits = ["--rounds", "1" if runner.is_rehearsal else "3", "--seconds", str(int(runner.seconds_left()) - 5)]
    programs = ["--muster", str(BUNDLE / "bin/muster"), "--python", sys.executable]
    options = ["--data", str(BUNDLE / "data"), "--json", "rows.json", "--only", part]
    if runner.is_rehearsal:
        options.append("--rehearse")
    runner.start([sys.executable, BUNDLE / "bench/run.py", *programs, *limits, *options]).wait()

    rows = json.loads((runner.folder / "rows.json").read_text())
    runner.figures.update({row["name"]: row["value"] for row in rows})
    targets = [row for row in rows if row["has_target"]]
    found = ", ".join(row_text(row) for row in targets)
    require(targets and not any(row["missed"] for row in targets), found or "nothing was measured")
    return found


def row_text(row: dict[str, Any]) -> str:
    value = "unknown" if row["value"] is None else f"{row['value']:.3g}"
    return f"{row['name']} {value}{' (MISSED)' if row['missed'] else ''}"


def tabular(runner: Runner) -> str:
    """A column with many categories should cost little more than its share of the optimizer's work."""
    least_share = 0.5
    rows, categories = (300, 100) if runner.is_rehearsal else (400_000, 50_000)
    train = ["muster", "train", "--model", "tabular", "--device", "cuda", "--procs-per-node", "1", "--epochs", "3"]
    rates = []
    for count in (10, categories):
        sample.write_table(runner.folder / "table.csv", rows, count)
        size = ["--hidden", "8"] if runner.is_rehearsal else ["--precision", "tf32"]
        runner.run([*train, *size, "--data", "table.csv", "--output", str(count)])
        rates.append(json.loads((runner.folder / str(count) / "metrics.json").read_text())["samples_per_second"])
        runner.figures[f"samples/s with {count} categories"] = rates[-1]
    found = f"{rates[0]:,} samples/s with 10 categories, and {rates[1]:,} with {categories:,}"
    require(runner.is_rehearsal or rates[1] >= least_share * rates[0], f"{found}, which is below half")
    return found


def kernel_times(runner: Runner) -> str:
    for rows, width in [(8, 16)] if runner.is_rehearsal else [(256, 512), (8192, 4096)]:
        times = json.loads(runner.run([BUNDLE / "bin/kernel_times", str(rows), str(width)]).splitlines()[-1])
        runner.figures.update({f"microseconds of {name}, {rows} by {width}": each for name, each in times.items()})
    return f"{len(runner.figures)} times are in the JSON"


def last_preflight(runner: Runner, logs: str) -> dict[str, Any]:
    lines = map(json.loads, (runner.folder / logs / "muster-job.jsonl").read_text().splitlines())
    found: list[dict[str, Any]] = [line for line in lines if line["event"] == "preflight"]
    require(found, "the journal has no preflight")
    return found[-1]


def preflight(runner: Runner) -> str:
    most_seconds, least_share = 15, 0.95
    start = time.monotonic()
    runner.run(["muster", "run", "--preflight", "--log-dir", "alone"])
    seconds = time.monotonic() - start
    device = last_preflight(runner, "alone")["devices"][0]
    require(device["gpu"] is not None, "the preflight has tested no GPU")
    product = ["cpu", "64", "1"] if runner.is_rehearsal else ["cuda", "4096", "300"]
    share = device["flops_per_second"] / float(runner.run([sys.executable, "-c", TORCH_PRODUCT, *product]).split()[-1])
    runner.figures.update({"seconds": seconds, "FLOP/s": device["flops_per_second"], "muster / PyTorch": share})

    test_link(runner)
    found = f"exact products at {share:.2f} of PyTorch's rate, in {seconds:.1f} s, and right sums over a link"
    is_fast = seconds <= most_seconds and share >= least_share
    require(runner.is_rehearsal or is_fast, f"{found}; the targets are {least_share} and {most_seconds} s")
    return found


def test_link(runner: Runner) -> None:
    """Two nodes share the GPU, so one may seem slow. With a command, that is only warned of."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        leader = f"127.0.0.1:{listener.getsockname()[1]}"
    job = ["muster", "run", "--preflight", "--log-dir", "pair", "--nodes", "2", "--leader", leader]
    as_on_own_host = ["env", "NCCL_NET=Socket", "CUDA_VISIBLE_DEVICES=0"]
    runner.start([*as_on_own_host, "NCCL_HOSTID=1", *job, "--node-rank", "1", "true"])
    runner.run([*as_on_own_host, "NCCL_HOSTID=0", *job, "--node-rank", "0", "true"])
    links = [(link["gpu"], link["result"]) for link in last_preflight(runner, "pair")["links"]]
    require(links == [(0, "ok")], f"the link between two nodes on one GPU gave {links}")
