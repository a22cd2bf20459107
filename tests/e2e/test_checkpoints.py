"""Interrupted training."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import BUILD, MUSTER, Cluster, Process, muster, run, slow_epochs, statuses, succeeded

OPTIONS = ["--hidden", "64,32", "--epochs", 400, "--batch-size", 100, "--device", "cpu", "--grace", "1h"]


def model(folder):
    return Path(folder, "model.safetensors").read_bytes()


def interrupt(*words):
    with slow_epochs() as env:
        job = Process([MUSTER, "train", *words], env).wait_for("epoch 2/")
        job.signal(signal.SIGTERM)
        assert job.wait() == 143
    assert "stopped at step" in job.output


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("victim", [0, 1])
def test_resuming_gives_the_same_weights_with_no_shared_disk(small_data, victim, number):
    succeeded(muster("train", "--data", small_data, *OPTIONS, "--procs-per-node", 2, "--output", "whole"))
    every = "1h" if number == signal.SIGTERM else "0"
    cluster = Cluster(
        2,
        "train",
        "--data",
        small_data,
        *OPTIONS,
        "--checkpoint-every",
        every,
        vertex=True,
        env={"OMP_NUM_THREADS": "1"},
    )
    for disk in "01":
        os.mkdir(disk)
    with slow_epochs() as env:
        replicas = [cluster.start(index, env, cwd=str(index)) for index in (0, 1)]
        replicas[0].wait_for("epoch 2/")
        replicas[victim].signal(number)
        replicas[victim].wait()
    replicas[victim] = cluster.start(victim, cwd=str(victim))
    assert statuses(replicas) == [0, 0]
    assert "resuming from step" in replicas[0].output
    assert model("0/outputs") == model("whole")
    assert (sorted(os.listdir("0/outputs")), os.listdir("1")) == (["logs", "metrics.json", "model.safetensors"], [])


def test_another_world_size_resumes(small_data):
    interrupt("--data", small_data, *OPTIONS, "--procs-per-node", 3)
    assert "resuming from step" in succeeded(muster("train", "--data", small_data, *OPTIONS))
    assert json.loads(Path("outputs/metrics.json").read_text())["accuracy"] > 0.85


def test_other_settings_or_data_are_refused_and_overwrite_nothing(small_data):
    interrupt("--data", small_data, *OPTIONS)
    saved = {file: file.read_bytes() for file in Path("outputs/checkpoints").iterdir()}
    done = muster("train", "--data", small_data, *OPTIONS, "--seed", 5)
    assert (done.returncode, "its --seed is '0', not '5'" in done.stderr) == (78, True)
    images = small_data / "train-images-idx3-ubyte"
    images.write_bytes(images.read_bytes()[:-1] + b"\xff")
    done = muster("train", "--data", small_data, *OPTIONS)
    assert (done.returncode, "its data differs" in done.stderr) == (78, True)
    assert {file: file.read_bytes() for file in Path("outputs/checkpoints").iterdir()} == saved


def test_a_full_disk_fails_the_job_and_keeps_the_last_checkpoint(small_data):
    os.mkdir("disk")
    # A checkpoint takes 77 kB, so the second does not fit.
    script = 'mount -t tmpfs -o size=120k none disk; "$@"; status=$?; cp -r disk kept; exit $status'
    words = ["train", "--data", small_data, *OPTIONS]
    done = run(
        [
            "unshare",
            "-rm",
            "sh",
            "-c",
            script,
            "sh",
            MUSTER,
            *words,
            "--checkpoint-dir",
            "disk/c",
            "--checkpoint-every",
            0,
        ]
    )
    assert done.returncode == 1
    error, cause, _cure = done.stderr.splitlines()[-3:]
    assert "No space left on device" in error
    assert cause == "  cause: a disk is full"
    assert "resuming from step 1 " in succeeded(muster(*words, "--checkpoint-dir", "kept/c"))


def test_sigterm_on_one_node_saves_and_ends_all_without_sigkill(small_data):
    with slow_epochs() as env:
        replicas = Cluster(2, "train", "--data", small_data, *OPTIONS, env=env).start_all()
        replicas[0].wait_for("epoch 2/")
        replicas[1].signal(signal.SIGTERM)
        assert statuses(replicas) == [143, 143]
    assert "stopped at step" in replicas[0].output


def test_a_bucket_mount_that_cannot_rename_and_fails_at_close(small_data):
    bucket = {"LD_PRELOAD": str(BUILD / "tests/libbucket_mount.so")}
    words = ["train", "--data", small_data, *OPTIONS]
    done = muster(*words, "--checkpoint-every", 0, env={**bucket, "FAIL_AT_CLOSE": "muster-step"})
    assert (done.returncode, "Input/output error" in done.stderr.splitlines()[-1]) == (1, True)
    assert os.listdir("outputs/checkpoints") == []
    succeeded(muster(*words, "--checkpoint-every", 0, env=bucket))
    assert sorted(os.listdir("outputs")) == ["logs", "metrics.json", "model.safetensors"]


def test_a_checkpoint_that_the_bucket_left_empty_is_skipped(small_data):
    interrupt("--data", small_data, *OPTIONS, "--checkpoint-every", 0)
    max(Path("outputs/checkpoints").glob("*.safetensors")).write_bytes(b"")
    output = succeeded(muster("train", "--data", small_data, *OPTIONS))
    assert "skipping the incomplete checkpoint" in output
    assert "resuming from step" in output
