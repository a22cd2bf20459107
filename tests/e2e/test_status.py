"""`muster status`, and the straggler in a job's closing summary."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from blaming import GOES_WRONG, WITH_TORCH
from harness import IDLE, MUSTER, OFFLINE, Cluster, Process, emulation, muster, run, succeeded, wait_until
from variants import as_variants, variant

AT_A_LINE = """import os, time
def wait():
    time.sleep(600)
print("step", 40 + int(os.environ["RANK"]))
if os.environ["RANK"] == "1":
    wait()
time.sleep(600)
"""


def status(job, *words):
    return json.loads(succeeded(muster("status", "--json", "--pid", job.pid, *words)))


def three_ranks():
    Path("träin.py").write_text(AT_A_LINE)
    cluster = Cluster(3, "run", "--progress", r"^step (\d+)", "--", sys.executable, "träin.py")
    return [replica.wait_for("step") for replica in cluster.start_all()]


def test_any_node_shows_every_rank_with_its_step_and_line():
    follower = three_ranks()[2]
    wait_until(lambda: all(one["seconds_since_progress"] is not None for one in status(follower)["workers"]), "a tick")
    job = status(follower, "--stacks")
    assert [job[key] for key in ("schema", "attempt", "stage", "phase", "slowest")] == [1, 0, 1, "running", None]
    seen = [(one["rank"], one["node"], one["state"], one["step"], one["location"]["line"]) for one in job["workers"]]
    assert seen == [(0, 0, "sleeping", 40, 7), (1, 1, "sleeping", 41, 3), (2, 2, "sleeping", 42, 7)]
    assert [frame["function"] for frame in job["workers"][1]["stack"]] == ["wait", "<module>"]
    assert "träin.py" in Path(f"/proc/{job['workers'][1]['pid']}/cmdline").read_text()
    assert "stack" not in status(follower)["workers"][0]

    text = succeeded(muster("status", "--stacks", "--pid", follower.pid))
    assert re.findall(r"^ranks? .*: at .*", text, re.MULTILINE) == [
        "ranks 0 and 2: at träin.py:7 in <module>",
        "rank 1: at träin.py:3 in wait",
    ]


def test_a_frozen_node_is_shown_as_unreachable():
    replicas = three_ranks()
    replicas[1].freeze()
    assert [one["state"] for one in status(replicas[2])["workers"]] == ["sleeping", "unreachable", "sleeping"]
    done = muster("status", "--pid", replicas[1].pid)
    assert (done.returncode, "did not answer" in done.stderr) == (69, True)


def test_without_the_leader_a_node_shows_its_own_workers():
    replicas = three_ranks()
    replicas[0].freeze()
    job = status(replicas[2])
    assert (job["phase"], [one["rank"] for one in job["workers"]]) == ("unknown", [2])


def test_a_job_that_is_gathering_says_who_is_missing():
    leader = Cluster(2, "run", *IDLE).start(0).wait_for("waiting for trainer 1")
    assert succeeded(muster("status", "--pid", leader.pid)) == "attempt 0, stage 1: gathering; waiting for trainer 1\n"


def test_the_step_of_the_metrics_counts():
    job = Process(
        [MUSTER, "run", "sh", "-c", """echo '{"loss": NaN, "step": 17}' >>$MUSTER_METRICS; echo up; sleep 600"""]
    )
    job.wait_for("up")
    assert wait_until(lambda: status(job)["workers"][0]["step"], "the step") == 17


def test_an_earlier_attempts_metrics_are_no_progress():
    script = """[ $MUSTER_ATTEMPT = 1 ] && { echo again; sleep 600; }; echo '{"step": 17}' >>$MUSTER_METRICS; exit 1"""
    job = Process([MUSTER, "run", "--max-restarts", 1, "sh", "-c", script]).wait_for("again")
    wait_until(lambda: status(job)["workers"][0]["seconds_since_progress"] is not None, "a tick")
    assert status(job)["workers"][0]["step"] is None


def alone_on_the_machine(script):
    return run(["unshare", "-rpf", "--mount-proc", "sh", "-c", script, MUSTER])


def test_one_job_needs_no_pid_and_two_do():
    Path("up.sh").write_text("[ $RANK = 0 ] || echo >$1; sleep 600")
    start = "mkfifo up{0}; $0 emulate --platform local --nodes 2 -- muster run sh up.sh up{0} & cat up{0}"
    done = alone_on_the_machine(f"{start.format(1)}; $0 status; {start.format(2)}; $0 status")
    assert done.stdout.count("stage 1: running") == 1
    assert (done.returncode, "2 jobs are running on this machine; choose one with --pid" in done.stderr) == (2, True)


def test_no_job():
    done = alone_on_the_machine("$0 status")
    assert (done.returncode, "no job" in done.stderr) == (69, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_another_user_sees_nothing():
    job = Process([MUSTER, "run", *IDLE]).wait_for("up")
    shutil.copy(MUSTER, "copy")
    done = run(
        ["setpriv", "--reuid=65534", "./copy", "status", "--pid", job.pid], preexec_fn=lambda: os.chmod(".", 0o755)
    )
    assert (done.returncode, done.stdout) == (69, "")


@pytest.mark.parametrize("launcher", ["python", *as_variants("torchrun")])
def test_the_rank_that_the_others_wait_for_is_the_straggler(launcher):
    job = Process([*OFFLINE, *emulation("azureml", "run", "--", launcher, GOES_WRONG, "slow")], WITH_TORCH)
    job.wait_for("step 60")
    assert wait_until(lambda: status(job)["slowest"], "a straggler") == 1
    Path("enough").touch()
    assert job.wait() == 0
    assert "muster: rank 1 is the slowest" in job.output.splitlines()[-1]


@pytest.mark.parametrize(("pause", "is_named"), [("0.$((RANK % 2 * 3 + 1))", True), ("0.2", False)])
def test_ranks_that_run_freely_are_compared_by_their_steps(pause, is_named):
    script = f"for step in $(seq 8); do echo step $step; sleep {pause}; done"
    done = muster("run", "--procs-per-node", 3, "--progress", r"step (\d+)", "--", "sh", "-c", script)
    assert re.findall(r"rank (\d) is the slowest", done.stderr) == (["1"] if is_named else [])


SUMS = """
import ctypes, os, sys, time, torch, torch.distributed as dist, torch.distributed.nn
dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(600):
    optimizer.zero_grad()
    model(torch.full((4, 8), step % 7 + dist.get_rank() * 0.5)).pow(2).mean().mul(0.01).backward()
    optimizer.step()
    # A signal would cut this short.
    assert ctypes.CDLL(None).usleep(2000) == 0
    if step == 0:
        print("training")
print("weights", model.module.weight.tolist())
while not os.path.exists("asked"):
    time.sleep(0.01)
del model  # See examples/torch/train.py.
dist.destroy_process_group()
"""


@variant
def test_a_job_that_is_asked_200_times_ends_with_the_same_weights():
    def weights(times):
        job = Process([*OFFLINE, *emulation("local", "run", "--", "python", "-c", SUMS)], WITH_TORCH)
        job.wait_for("training", 2)
        for _ in range(times):
            assert len(status(job, "--stacks")["workers"]) == 2
        Path("asked").touch()
        assert job.wait() == 0, job.output
        return re.findall("weights (.*)", job.output)

    asked = weights(200)
    assert (len(asked), weights(0)) == (2, asked)
