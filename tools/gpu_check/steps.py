"""The steps. Each returns a sentence on what it found, or raises StepFailed."""

import json
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gpu_check import sample
from gpu_check.runner import BUNDLE, Command, Runner, StepFailed, require
from gpu_check.weights import MODEL, largest_difference

TRAIN = ["muster", "train", "--data", str(BUNDLE / "sample/data"), "--device", "cuda"]

# NCCL refuses two ranks on one GPU unless they seem to be on different hosts. That checks results, not speed.
AS_IF_ON_TWO_HOSTS = "export NCCL_HOSTID=rank$MUSTER_RANK NCCL_SOCKET_IFNAME==lo NCCL_NET=Socket"


def on_two_ranks(command: Command, script: str = 'exec "$@"') -> Command:
    return [
        "muster",
        "run",
        "--procs-per-node",
        "2",
        "--",
        "sh",
        "-c",
        f"{AS_IF_ON_TWO_HOSTS}; {script}",
        "sh",
        *command,
    ]


def same_model(runner: Runner, first: str, second: str) -> bool:
    return (runner.folder / first / MODEL).read_bytes() == (runner.folder / second / MODEL).read_bytes()


def gpu(runner: Runner) -> str:
    gpus = runner.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]).splitlines()
    require(gpus, "nvidia-smi lists no GPU")
    name = gpus[0].split(",")[0]
    output = runner.run([*TRAIN, "--hidden", "8", "--epochs", "1", "--procs-per-node", "1"])
    require(name in output, f"Muster did not train on the {name}")
    return gpus[0]


def kernel_tests(runner: Runner, tests: str = "*/cuda_*", wrapper: Command = ()) -> str:
    """GoogleTest exits with 0 when its tests are skipped, or when it finds none."""
    runner.run([*wrapper, BUNDLE / "bin/kernel_tests", f"--gtest_filter={tests}", "--gtest_output=json:tests.json"])
    suites = json.loads((runner.folder / "tests.json").read_text())["testsuites"]
    results = [test["result"] for suite in suites for test in suite["testsuite"]]
    require(results, "no test was found")
    skipped = len(results) - results.count("COMPLETED")
    require(skipped == 0, f"{skipped} of {len(results)} tests were skipped")
    return f"{len(results)} tests passed"


def sanitized(options: list[str], runner: Runner) -> str:
    return kernel_tests(runner, "*/Kernels.*/cuda_bf16", ["compute-sanitizer", *options, "--error-exitcode", "1"])


def weights(runner: Runner) -> str:
    runner.run([*TRAIN, *sample.JOB, "--procs-per-node", "1", "--output", "one"])
    runner.run(on_two_ranks([*TRAIN, *sample.JOB, "--output", "two"]))
    one, two = (largest_difference(runner.folder / name, BUNDLE / "sample/cpu") for name in ("one", "two"))
    found = f"fp32 weights differ from the CPU's by up to {one:.1e} on one rank, and {two:.1e} on two"
    require(max(one, two) <= sample.TOLERANCE, f"{found}; the limit is {sample.TOLERANCE:.0e}")
    return found


def repeat(runner: Runner) -> str:
    for output in ("first", "second"):
        runner.run(on_two_ranks([*TRAIN, *sample.JOB, "--precision", "bf16", "--output", output]))
    require(same_model(runner, "first", "second"), "two equal runs in bf16 gave different weights")
    return "two runs of two ranks in bf16 are identical"


def resume(runner: Runner) -> str:
    # On fast GPUs a short job is over before the signal arrives.
    for epochs in (8, 80, 800):
        words = [*TRAIN, "--hidden", "32", "--batch-size", "50", "--epochs", str(epochs)]
        stopped = f"stopped-{epochs}"
        job = runner.start(on_two_ranks([*words, "--output", stopped]))
        job.wait_for("epoch 1/")
        job.terminate()
        job.wait()
        if "wrote model" in job.output:
            continue
        require("stopped at step" in job.output, "the stopped job saved no checkpoint")
        require("resuming from" in runner.run(on_two_ranks([*words, "--output", stopped])), "the job did not resume")
        runner.run(on_two_ranks([*words, "--output", "whole"]))
        require(same_model(runner, stopped, "whole"), "a resumed run gave other weights than a whole one")
        return "a run that was stopped and resumed is identical to a whole one"
    raise StepFailed("every job was over before it could be stopped")


def abort(runner: Runner) -> str:
    # Rank 1's shell lives on, so the supervisor notices nothing, and rank 0 has to learn of the death from NCCL.
    script = '[ $MUSTER_RANK = 0 ] && exec "$@"; "$@" & echo "victim $!."; exec sleep 600'
    # Small batches make the epoch long, so that the death comes among its collectives.
    job = runner.start(on_two_ranks([*TRAIN, "--hidden", "32", "--batch-size", "2", "--epochs", "100000"], script))
    victim = int(job.wait_for(r"victim (\d+)\.")[1])
    job.wait_for("epoch 1/")
    os.kill(victim, signal.SIGKILL)
    status = job.wait()
    require(status == 1, f"the job's status is {status}, where a reported error gives 1")
    return "rank 0 ended with: " + job.wait_for(r"\[rank 0\] muster: error: (.*)")[1]


def all_reduce(runner: Runner) -> str:
    runner.run(on_two_ranks(["muster", "bench", "--device", "cuda", "--max-bytes", "4096"]))
    return "all sums were right"


def benchmark(part: str, runner: Runner) -> str:
    # It stops by itself a little earlier, so that it still prints what it has measured.
    limits = ["--rounds", "3", "--seconds", str(int(runner.seconds_left()) - 5)]
    programs = ["--muster", str(BUNDLE / "bin/muster"), "--python", sys.executable]
    runner.run([sys.executable, BUNDLE / "bench/run.py", *programs, "--data", BUNDLE / "data", *limits, "--only", part])
    return "every target was met"


@dataclass
class Step:
    run: Callable[[Runner], str]
    seconds: int


STEPS = {
    "gpu": Step(gpu, 30),
    "kernels": Step(kernel_tests, 60),
    "weights": Step(weights, 60),
    "repeat": Step(repeat, 60),
    "resume": Step(resume, 60),
    "abort": Step(abort, 60),
    "all-reduce": Step(all_reduce, 60),
    "memcheck": Step(partial(sanitized, ["--tool", "memcheck"]), 90),
    # cuBLASLt's use of shared memory is not ours to judge, and checking it would take most of the time. Newer
    # releases prefer to call the filter --kernel-name, which CUDA 12.2's does not know.
    "racecheck": Step(partial(sanitized, ["--tool", "racecheck", "--kernel-regex", "kns=muster"]), 90),
    "speed-default": Step(partial(benchmark, "gpu_default"), 150),
    "speed-small": Step(partial(benchmark, "gpu_small"), 150),
    "speed-wide": Step(partial(benchmark, "gpu_wide"), 150),
}
