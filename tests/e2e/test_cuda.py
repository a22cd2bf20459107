"""The CUDA backend through the real `muster`, on the stand-in. None of this is a GPU result: see tests/stand_in."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from gpu_check import sample
from gpu_check.weights import MODEL, largest_difference
from harness import (
    BUILD,
    FASHION_MNIST,
    HAS_GPU,
    ROOT,
    Process,
    family,
    live_processes,
    muster,
    results,
    run,
    slow_epochs,
    succeeded,
)

TRIPS = ROOT / "tests/data/released/dde538b/trips.csv"
SMALL = ["--hidden", "16,8", "--batch-size", 50]
ENDLESS = [*SMALL, "--epochs", 100000]


@pytest.fixture
def on_gpu(on_stand_in, small_data):
    """The words of a training job. A later --data replaces the small data set."""
    return lambda ranks, *options: [
        *(on_stand_in, "train", "--data", small_data, "--device", "cuda", "--procs-per-node", ranks),
        *options,
    ]


@pytest.fixture
def difference_from_cpu(on_gpu, small_data):
    def measure(ranks, *options, env=None):
        succeeded(muster("train", "--data", small_data, *options, "--device", "cpu", "--output", "cpu"))
        assert "a stand-in" in succeeded(run(on_gpu(ranks, *options, "--output", "gpu"), env))
        difference = largest_difference("cpu", "gpu")
        print(f"the weights differ by up to {difference:.1e}")
        return difference

    return measure


def model(folder):
    return Path(folder, MODEL).read_bytes()


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def report_of(done):
    assert "stand-in:" not in done.stderr, done.stderr
    return done.stderr[done.stderr.rindex("muster: error: the job failed") :]


def stop_after_an_epoch(command):
    with slow_epochs() as env:
        job = Process(command, env).wait_for("epoch 1/")
        job.signal(signal.SIGTERM)
        assert job.wait() == 143
    assert "stopped at step" in job.output


def trainer_of(job, rank):
    def is_it(pid):
        variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
        return f"MUSTER_RANK={rank}".encode() in variables and Path(f"/proc/{pid}/comm").read_text() == "muster\n"

    return next(filter(is_it, family(job.pid)))


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_fp32_gives_the_cpus_weights(difference_from_cpu, ranks):
    """With a short last batch, and rates that change at every step."""
    schedule = ["--warmup-steps", 7, "--schedule", "cosine"]
    assert difference_from_cpu(ranks, *SMALL, *schedule, env={"STAND_IN_SEED": str(ranks)}) < 1e-5


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_wide_layers_give_the_cpus_weights(difference_from_cpu, ranks):
    assert difference_from_cpu(ranks, *sample.JOB) < sample.TOLERANCE


@pytest.mark.parametrize("ranks", [2, 3])
def test_buckets_that_overlap_the_backward_pass_give_the_cpus_loss(on_stand_in, small_data, ranks):
    probe = shutil.copy(BUILD / "tests/training_probe", on_stand_in.parent)
    (cpu,) = results(succeeded(muster("run", "--", BUILD / "tests/training_probe", small_data, 50)))
    (gpu,) = results(
        succeeded(run([on_stand_in, "run", "--procs-per-node", ranks, "--", probe, small_data, 50, "cuda"]))
    )
    assert gpu["loss"] == pytest.approx(cpu["loss"], rel=1e-4)


def test_a_small_networks_step_has_a_short_chain_of_launches(on_gpu):
    done = run(on_gpu(1, "--hidden", "128,64", "--batch-size", 64, "--epochs", 1), {"STAND_IN_COUNTS_LAUNCHES": "1"})
    assert "a graph of 16 launches, 10 in its longest chain" in succeeded(done) + done.stderr


def test_a_rank_without_rows(difference_from_cpu):
    assert difference_from_cpu(3, "--hidden", 4, "--batch-size", 2, "--epochs", 1, "--optimizer", "sgd") < 1e-5


def test_aligned_shapes(difference_from_cpu):
    assert difference_from_cpu(2, "--hidden", "128,64", "--batch-size", 128, "--optimizer", "sgd") < 1e-5


@pytest.mark.parametrize("without_cublas", ["0", "1"])
def test_one_output(difference_from_cpu, without_cublas):
    regression = ["--data", TRIPS, "--label", "km", "--optimizer", "sgd", "--epochs", 6, "--patience", 2]
    assert difference_from_cpu(2, *SMALL, *regression, env={"STAND_IN_NO_THIN_PRODUCTS": without_cublas}) < 1e-5
    assert "rmse" in metrics("gpu")


def test_bf16_repeats_exactly_under_two_schedules(on_gpu, small_data):
    for seed in "12":
        succeeded(run(on_gpu(2, *sample.JOB, "--precision", "bf16", "--output", seed), {"STAND_IN_SEED": seed}))
    assert model("1") == model("2")
    succeeded(muster("train", "--data", small_data, *sample.JOB, "--device", "cpu", "--output", "cpu"))
    assert 0 < largest_difference("1", "cpu") < 0.005


@pytest.mark.parametrize(("precision", "ranks_after"), [("fp32", 2), ("bf16", 2), ("fp32", 3), ("fp32", 1)])
def test_a_stopped_job_resumes(on_gpu, precision, ranks_after):
    options = [*SMALL, "--epochs", 12, "--optimizer", "sgd", "--precision", precision]
    succeeded(run(on_gpu(2, *options, "--output", "whole")))
    stop_after_an_epoch(on_gpu(2, *options, "--output", "resumed"))
    assert "resuming from step" in succeeded(run(on_gpu(ranks_after, *options, "--output", "resumed")))
    assert largest_difference("whole", "resumed") <= (0 if ranks_after == 2 else 1e-5)


def test_a_table_in_pinned_memory_changes_nothing(on_gpu):
    assert "pinned" not in succeeded(run(on_gpu(2, *SMALL, "--output", "resident")))
    assert "pinned" in succeeded(run(on_gpu(2, *SMALL, "--output", "pinned"), {"STAND_IN_MEMORY_MIB": "96"}))
    assert model("pinned") == model("resident")


def test_a_pinned_table_is_never_in_memory_twice(on_gpu):
    table_kib = 70000 * 785 * 4 / 1024
    job = Process(on_gpu(1, *ENDLESS, "--data", FASHION_MNIST), {"STAND_IN_MEMORY_MIB": "96"}).wait_for("pinned")
    peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{trainer_of(job, 0)}/status").read_text())[1])
    assert table_kib < peak_kib < 1.5 * table_kib


def test_the_main_job_has_the_cpus_loss(on_stand_in):
    job = ["muster", "train", "--data", FASHION_MNIST, "--hidden", 32, "--epochs", 1]
    for device in ("cpu", "cuda"):
        cluster = [on_stand_in, "emulate", "--platform", "vertex", "--nodes", 2, "--"]
        succeeded(run([*cluster, *job, "--device", device, "--output", device]))
    print(metrics("cpu"), metrics("cuda"))
    assert (metrics("cuda")["device"], metrics("cuda")["world_size"]) == ("cuda", 2)
    assert metrics("cuda")["loss"] == pytest.approx(metrics("cpu")["loss"], rel=1e-3)


@pytest.mark.parametrize("collective", [1, 6, 40], ids=["at the start", "in the first step", "in a replay"])
def test_a_network_error_fails_the_job_with_its_reason(on_gpu, collective):
    done = run(on_gpu(2, *ENDLESS), {"STAND_IN_NETWORK_FAILS_AT": str(collective)})
    assert done.returncode == 1
    assert "unhandled system error" in report_of(done)
    assert not Path("outputs", MODEL).exists()


def test_an_error_during_the_capture_is_reported(on_gpu):
    done = run(on_gpu(2, *ENDLESS), {"STAND_IN_CAPTURE_FAILS": "1"})
    assert done.returncode == 1
    assert "too many resources requested for launch" in report_of(done)


def test_an_abort_that_hangs_neither_hides_the_reason_nor_holds_the_job(on_gpu):
    job = Process(on_gpu(2, *ENDLESS), {"STAND_IN_NETWORK_FAILS_AT": "40", "STAND_IN_ABORT_HANGS": "1"})
    job.wait_for(r"\[rank 0\] muster: error: .*unhandled system error")
    assert trainer_of(job, 0), "the reason comes while the rank still waits for its abort"
    assert job.wait() == 1
    assert "unhandled system error" in job.report()


def test_a_dead_rank_is_named_and_not_its_victims(on_gpu):
    job = Process(on_gpu(3, *ENDLESS)).wait_for("epoch 1/")
    os.kill(trainer_of(job, 1), signal.SIGKILL)
    assert job.wait() == 137
    assert re.search("rank 1 on node 0 .* SIGKILL", job.report())
    assert "stand-in:" not in job.output
    assert live_processes() == []


def test_ranks_that_differ_in_precision_are_refused(on_stand_in, on_gpu):
    script = '[ $RANK = 0 ] && exec "$@"; exec "$@" --precision bf16'
    done = run([on_stand_in, "run", "--procs-per-node", 2, "--", "sh", "-c", script, "sh", *on_gpu(1, *SMALL)])
    assert (done.returncode, "rank 1 has other --data or settings" in report_of(done)) == (78, True)


def test_two_ranks_on_one_gpu_are_explained(on_gpu):
    done = run(on_gpu(2, *SMALL), {"STAND_IN_GPUS": "1", "CUDA_VISIBLE_DEVICES": "0"})
    assert "NCCL will refuse that" in done.stderr
    assert "cause: two ranks are on one GPU" in report_of(done)


def test_an_old_driver_is_told_with_both_versions(on_gpu):
    done = run(on_gpu(1, *SMALL), {"STAND_IN_DRIVER": "11040"})
    assert done.returncode == 78
    assert re.search(r"built for CUDA 1\d\.\d, but the driver supports only CUDA 11\.4", done.stderr)


@pytest.mark.skipif(HAS_GPU, reason="the GPU works")
def test_a_backend_that_cannot_work_gives_way_to_one_that_can(on_stand_in, small_data):
    backends = shutil.copytree(on_stand_in.parent.parent, Path("tree")) / "lib/muster/backends"
    (backends / "cuda.so").rename(backends / "cuda-12.so")
    shutil.copy(BUILD / "lib/muster/backends/cuda.so", backends)
    command = ["tree/bin/muster", "train", "--data", small_data, *SMALL, "--epochs", 1, "--device", "cuda"]
    assert "a stand-in" in succeeded(run(command))
    done = run(command, {"STAND_IN_DRIVER": "11040"})
    assert re.search(r"cuda\.so: .* there is no NVIDIA driver.* cuda-12\.so: .* only CUDA 11\.4", done.stderr)


@pytest.mark.parametrize(
    ("env", "expected"), [({}, "0"), ({"NCCL_GRAPH_REGISTER": "1"}, "1"), ({"NCCL_CONF_FILE": "nccl.conf"}, "unset")]
)
def test_the_trainer_turns_graph_registration_off_unless_the_user_chose(on_gpu, env, expected):
    Path("nccl.conf").write_text("NCCL_GRAPH_REGISTER=1\n")
    done = run(on_gpu(2, *SMALL, "--epochs", 1), {**env, "NCCL_DEBUG": "INFO"})
    assert succeeded(done).count(f"NCCL_GRAPH_REGISTER is {expected}\n") == 2


def test_users_programs_keep_nccls_graph_registration():
    assert "NCCL_GRAPH_REGISTER" not in succeeded(muster("run", "--procs-per-node", 2, "--", "env"))


def test_bench_replays_its_all_reduces(on_stand_in):
    output = succeeded(run([on_stand_in, "bench", "--device", "cuda", "--procs-per-node", 3, "--max-bytes", 16]))
    assert "checked all-reduce of floats over 3 ranks on cuda" in output
