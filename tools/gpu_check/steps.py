"""The steps. Each returns a sentence on what it found, or raises StepFailed."""

import json
import math
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gpu_check import sample, speed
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
    table = ["--data", str(BUNDLE / "sample/table.csv"), *sample.TABULAR_JOB]
    jobs = {
        "one rank": ([*TRAIN, *sample.JOB, "--procs-per-node", "1", "--output", "one rank"], "cpu"),
        "two ranks": (on_two_ranks([*TRAIN, *sample.JOB, "--output", "two ranks"]), "cpu"),
        "a table": ([*TRAIN, *table, "--procs-per-node", "1", "--output", "a table"], "cpu-tabular"),
    }
    differences = {}
    for name, (command, reference) in jobs.items():
        runner.run(command)
        differences[name] = largest_difference(runner.folder / name, BUNDLE / "sample" / reference)
        runner.figures[name] = differences[name] if math.isfinite(differences[name]) else None
    each = ", ".join(f"{difference:.1e} on {name}" for name, difference in differences.items())
    found = f"fp32 weights differ from the CPU's by up to {each}"
    require(max(differences.values()) <= sample.TOLERANCE, f"{found}; the limit is {sample.TOLERANCE:.0e}")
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


@dataclass
class Step:
    run: Callable[[Runner], str]
    share: int  # its seconds in a run of all steps, if those before it have used theirs up


# The most valuable come first, since a lent machine may be taken back.
STEPS = {
    "gpu": Step(gpu, 15),
    "weights": Step(weights, 30),
    "speed-default": Step(partial(speed.race, "gpu_default"), 90),
    "preflight": Step(speed.preflight, 40),
    "kernels": Step(kernel_tests, 30),
    "kernel-times": Step(speed.kernel_times, 15),
    "speed-wide": Step(partial(speed.race, "gpu_wide"), 90),
    "speed-tabular": Step(speed.tabular, 20),
    "repeat": Step(repeat, 20),
    "resume": Step(resume, 30),
    "abort": Step(abort, 20),
    "all-reduce": Step(all_reduce, 15),
    "speed-small": Step(partial(speed.race, "gpu_small"), 55),
    # Libraries make calls that fail harmlessly, and memcheck would count those as errors.
    "memcheck": Step(partial(sanitized, ["--tool", "memcheck", "--report-api-errors", "no"]), 50),
    # cuBLASLt's use of shared memory is not ours to judge, and checking it would take most of the time. Newer
    # releases prefer to call the filter --kernel-name, which CUDA 12.2's does not know.
    "racecheck": Step(partial(sanitized, ["--tool", "racecheck", "--kernel-regex", "kns=muster"]), 50),
}
