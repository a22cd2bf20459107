"""Checks that take minutes."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

from harness import MUSTER, Cluster, Process, family, muster, statuses, succeeded


def test_a_hundred_kills_lose_no_work(small_data):
    # With a checkpoint at every check-in, much of the time goes into saving.
    words = ["train", "--data", small_data, "--hidden", "1024,512", "--epochs", 6, "--batch-size", 100]
    words += ["--procs-per-node", 2, "--device", "cpu", "--checkpoint-every", 0]
    succeeded(muster(*words, "--output", "whole"))
    chance = random.Random(1)
    kills = runs = resumed = mid_save = 0
    while kills < 100:
        folder = Path(f"run-{runs}")
        runs += 1
        for _ in range(10):
            job = Process([MUSTER, *words, "--output", folder]).wait_for("training rows")
            pids = family(job.pid)
            time.sleep(chance.uniform(0, 0.25))  # The random moment.
            if job.popen.poll() is None and "wrote model" not in job.output:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(chance.choice(pids), signal.SIGKILL)
            status = job.wait()
            resumed += "resuming from" in job.output
            mid_save += "skipping the incomplete" in job.output
            if status == 0:
                break
            assert status in (137, -9), job.output
            kills += 1
        else:
            succeeded(muster(*words, "--output", folder))
        assert (folder / "model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
    print(f"\n{kills} kills in {runs} runs; {resumed} starts resumed, {mid_save} found a half-written checkpoint")
    assert resumed > 50
    assert mid_save > 0


def test_256_replicas_gather():
    cluster = Cluster(256, "run", "--", "true")
    replicas = cluster.start_all()
    replicas[0].wait_for("starting 256 workers on 256 nodes")
    assert statuses(replicas) == [0] * 256
