"""Checks that take minutes."""

import contextlib
import itertools
import os
import random
import re
import signal
import time
from pathlib import Path

from gpu_check import sample
from gpu_check.weights import largest_difference
from harness import IDLE, MUSTER, Cluster, Process, family, muster, statuses, succeeded

# Of ten. A node that came as the job ended would wait for it in vain.
LAST_EPOCH_TO_DISTURB = 6


def test_a_thousand_kills_lose_no_work(small_data):
    # With a checkpoint at every check-in, much of the time goes into saving.
    words = ["train", "--data", small_data, "--hidden", "1024,512", "--epochs", 6, "--batch-size", 100]
    words += ["--procs-per-node", 2, "--device", "cpu", "--checkpoint-every", 0]
    succeeded(muster(*words, "--output", "whole"))
    chance = random.Random(1)
    kills = runs = resumed = mid_save = 0
    while kills < 1000:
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
    assert resumed > 500
    assert mid_save > 0


def resize_until_done(cluster, chance):
    """Takes a follower away and brings it back in turn. Returns how many changes of size the training went through."""
    replicas = cluster.start_all()
    leader, victim = replicas[0], None
    for attempts in itertools.count(1):
        leader.wait_for("training rows|wrote model", attempts)
        time.sleep(chance.uniform(0, 0.1))  # The random moment.
        if f"epoch {LAST_EPOCH_TO_DISTURB}/" in leader.output:
            break
        if victim is None:
            victim = chance.choice([1, 2])
            replicas[victim].signal(chance.choice([signal.SIGKILL, signal.SIGTERM]))
            replicas[victim].wait()
        else:
            replicas[victim] = cluster.start(victim)
            victim = None
    assert {replica.wait() for index, replica in enumerate(replicas) if index != victim} == {0}, leader.output
    sizes = re.findall(r"starting (\d) workers", leader.output)
    return sum(before != after for before, after in itertools.pairwise(sizes))


def test_a_hundred_changes_of_size_change_the_weights_only_by_rounding(small_data):
    words = ["train", "--data", small_data, "--hidden", "1024,1024", "--epochs", 10, "--batch-size", 50]
    words += ["--optimizer", "sgd", "--device", "cpu", "--checkpoint-every", 0]
    succeeded(muster(*words, "--output", "whole"))
    chance = random.Random(1)
    changes, differences = 0, []
    while changes < 100:
        folder = f"run-{len(differences)}"
        options = ["--output", folder, "--min-nodes", 2, "--last-call", "300ms"]
        cluster = Cluster(3, *words, *options, vertex=True, env={"OMP_NUM_THREADS": "1"})
        changes += resize_until_done(cluster, chance)
        differences.append(largest_difference("whole", folder))
    print(f"\n{changes} changes of size in {len(differences)} runs; weights differ by up to {max(differences):.1e}")
    assert max(differences) < sample.TOLERANCE


def test_256_replicas_gather():
    cluster = Cluster(256, "run", "--", "true")
    replicas = cluster.start_all()
    replicas[0].wait_for("starting 256 workers on 256 nodes")
    assert statuses(replicas) == [0] * 256


def cpu_time_to_stop(workers):
    job = Process([MUSTER, "run", "--procs-per-node", workers, *IDLE]).wait_for("up", workers)
    schedstat = Path(f"/proc/{family(job.pid)[1]}/schedstat")
    first = last = int(schedstat.read_text().split()[0])
    job.signal(signal.SIGTERM)
    with contextlib.suppress(OSError):
        while job.popen.poll() is None:
            last = int(schedstat.read_text().split()[0])
    assert job.wait() == 143
    return (last - first) / 1e9


def test_the_cost_of_a_stop_is_linear_in_the_workers():
    few, many = cpu_time_to_stop(40), cpu_time_to_stop(320)
    print(f"\nthe supervisor's CPU time for a stop: {few:.3f} s with 40 workers, {many:.3f} s with 320")
    assert many < 24 * few  # The square would make it 64.
