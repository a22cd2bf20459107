"""Batch jobs on a real Slurm of three nodes, under both of its ways to track processes."""

import json
import re
from pathlib import Path

import pytest
from harness import ROOT, TORCH_PYTHON, wait_until
from sandboxes import sandbox

RESUMABLE = Path(__file__).with_name("programs") / "resumable.py"
BUSY = ("RUNNING", "SIGNALING", "COMPLETING")
# It notes each signal that it gets, and ends after its save.
SAVER = """
import os, signal, sys, time
got = []
signal.signal(getattr(signal, sys.argv[1]), lambda *_: got.append(1))
open(f"up-{os.environ['RANK']}", "w").close()
while not got:
    time.sleep(0.001)
end = time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    time.sleep(0.001)
print("saved after", len(got), "signal")
"""


class Batch:
    def __init__(self, slurm, script):
        self.slurm = slurm
        Path("saver.py").write_text(SAVER)
        Path("job.sbatch").write_text(script)
        self.id = slurm.output("sbatch", "--parsable", "--output", "log", "job.sbatch")

    def field(self, name):
        return re.search(rf"\b{name}=(\S*)", self.slurm.output("scontrol", "show", "job", self.id))[1]

    def when_up(self, ranks=2):
        wait_until(lambda: len(list(Path().glob("up-*"))) == ranks, "the workers")
        return self

    def end(self):
        """Its state, once it has none to come."""
        wait_until(lambda: self.field("JobState") not in ("PENDING", *BUSY), "the job's end")
        return self.field("JobState")

    def failures(self):
        return [json.loads(file.read_text()) for file in sorted(Path(f"muster-{self.id}").glob("muster-failure-*"))]


def log():
    return Path("log").read_text() if Path("log").exists() else ""


def running(tracking):
    with sandbox("slurm.sh", tracking) as slurm:

        def submit(command, *directives):
            lines = [f"#SBATCH {one}" for one in ("--nodes=2", "--open-mode=append", *directives)]
            return Batch(slurm, "\n".join(["#!/bin/bash", *lines, command, ""]))

        submit.slurm = slurm
        yield submit


@pytest.fixture(params=["cgroup", "linuxproc"])
def submit_to_either(request):
    yield from running(request.param)


@pytest.fixture
def submit():
    yield from running("cgroup")


@pytest.mark.parametrize("command", ["python3 saver.py SIGUSR1 2", "sh -c 'python3 saver.py SIGUSR1 2; true'"])
def test_a_warning_signal_arrives_once_and_spares_a_wrapper(submit_to_either, command):
    job = submit_to_either(f"srun muster run -- {command}").when_up()
    job.slurm.output("scancel", "--signal=USR1", job.id)
    assert (job.end(), log().count("saved after 1 signal")) == ("COMPLETED", 2), log()


@pytest.mark.parametrize(
    "command",
    [
        "-- python3 saver.py SIGTERM 3",
        "-- sh -c 'python3 saver.py SIGTERM 3; echo went on'",
        "--stop-signal USR1 -- python3 saver.py SIGUSR1 3",
        "--stop-signal USR1 -- sh -c 'python3 saver.py SIGUSR1 3; echo went on'",
    ],
)
def test_sigterm_gives_one_signal_and_the_time_to_save(submit_to_either, command):
    job = submit_to_either(f"srun muster run {command}").when_up()
    job.slurm.output("scancel", "--signal=TERM", job.id)
    job.end()
    assert (log().count("saved after 1 signal"), "went on" in log()) == (2, False), log()
    assert log().count("the job was stopped with status 143: it was sent SIGTERM") == 1


def test_an_early_sigterm_gives_more_than_the_usual_grace(submit):
    job = submit("srun muster run -- python3 saver.py SIGTERM 40", "--time=6", "--signal=TERM@300")
    job.end()
    assert log().count("saved after 1 signal") == 2, log()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("scancel {}", "it was cancelled"),
        ("scontrol requeuehold {}", "Slurm has requeued it"),
        ("scontrol update JobId={} EndTime=now+1", "it has reached its time limit"),
    ],
)
def test_a_stop_is_named_and_no_node_is_blamed(submit_to_either, command, cause):
    job = submit_to_either("srun muster run -- python3 saver.py SIGTERM 0", "--time=5").when_up()
    job.slurm.output(*command.format(job.id).split())
    wait_until(lambda: job.field("JobState") not in BUSY, "the stop")
    failures = job.failures()
    assert cause in failures[0]["summary"], log()
    assert [(one["replica"], one["host"]) for one in failures] == [(None, None)] * 2
    assert "received SIGTERM" not in log()
    assert job.slurm.output("muster", "report", f"muster-{job.id}")
    assert Path(f"muster-{job.id}/muster-report.html").read_text().count("the job ends: ") == 1


def test_the_one_log_has_the_report_once(submit):
    job = submit("srun muster run --max-restarts 1 -- sh -c '[ $RANK = 1 ] && exit 7; exec sleep 600'", "--nodes=3")
    assert (job.end(), job.field("ExitCode")) == ("FAILED", "7:0")
    assert (log().count("the job failed with status 7"), log().count("to start another")) == (1, 1), log()
    assert [one["host"] for one in job.failures()] == ["n2"] * 3


def test_the_example_finishes_through_three_time_limits(submit):
    script = (ROOT / "examples/slurm/train.sbatch").read_text()
    job = Batch(submit.slurm, script.replace("4:00:00", "1").replace("python train.py", f"{TORCH_PYTHON} {RESUMABLE}"))
    for attempt in range(4):
        wait_until(Path(f"trained-{attempt}").exists, f"attempt {attempt}")
    Path("enough").touch()
    assert (job.end(), job.field("Restarts")) == ("COMPLETED", "3"), log()
    steps = [int(step) for step in re.findall(r"\[rank 0\] attempt \d of 2 ranks resumes at (\d+)", log())]
    assert len(steps) == 4 and steps == sorted(set(steps))
    assert sorted(path.name for path in Path().glob("whole-*")) == ["whole-0", "whole-1", "whole-2"]
    assert (log().count("the job is being queued again"), job.failures()) == (3, [])


BAD_NODE = """sh -c 'echo attempt $MUSTER_ATTEMPT on $SLURMD_NODENAME
  case $SLURMD_NODENAME in {}) echo "CUDA error: uncorrectable ECC error encountered"; exit 1; esac; sleep 1'"""


@pytest.mark.parametrize("bad", ["n1", "n2"])
def test_a_job_finishes_without_its_bad_node(submit_to_either, bad):
    job = submit_to_either("srun --kill-on-bad-exit muster run --requeue -- " + BAD_NODE.format(bad))
    assert (job.end(), job.field("ExcNodeList")) == ("COMPLETED", bad), log()
    assert set(re.findall(r"attempt 1 on (n\d)", log())) == {"n1", "n2", "n3"} - {bad}


def test_the_nodes_that_the_user_avoids_stay_avoided(submit):
    job = submit("srun muster run --requeue -- " + BAD_NODE.format("n2"), "--nodes=1", "--exclude=n1")
    assert (job.end(), job.field("ExcNodeList")) == ("COMPLETED", "n1,n2"), log()


def test_only_its_own_task_of_an_array_is_queued_again(submit):
    worker = "echo $SLURM_ARRAY_TASK_ID >> runs; [ $SLURM_ARRAY_TASK_ID$MUSTER_ATTEMPT != 20 ] || exec sleep 600"
    submit(f"srun muster run --requeue --time-limit 2s -- sh -c '{worker}'", "--nodes=1", "--array=1-2")
    wait_until(lambda: not submit.slurm.output("squeue", "--noheader"), "the array's end")
    assert sorted(Path("runs").read_text().split()) == ["1", "2", "2"]


def test_a_cancelled_job_is_not_queued_again(submit):
    job = submit("srun muster run --requeue -- python3 saver.py SIGTERM 3").when_up()
    job.slurm.output("scancel", "--signal=TERM", job.id)
    wait_until(lambda: "may save" in log(), "the stop")
    job.slurm.output("scancel", job.id)
    assert (job.end(), job.field("Restarts")) == ("CANCELLED", "0"), log()


def test_spares_name_the_flags_that_they_need(submit):
    assert submit("srun muster run --spares 1 -- true").end() == "COMPLETED"
    assert log().count("--spares needs both `sbatch --no-kill` and `srun --no-kill`") == 1


def test_another_user_is_refused_through_munge(submit, installed):
    as_nobody = "setpriv --reuid nobody --regid nogroup --clear-groups env TMPDIR=/tmp ENVIRONMENT="
    submit.slurm.output("cp", "-r", installed, "/run/muster")
    replica = "/run/muster/bin/muster run --join-timeout 60s -- true"
    stranger = f"if [ $SLURM_PROCID = 1 ]; then (cd /; {as_nobody} {replica}); echo stranger got $?; fi"
    job = submit(f"srun sh -c '{stranger}; exec muster run -- true'")
    assert job.end() == "COMPLETED", log()
    assert "stranger got 78" in log() and "MUNGE does not show that the two have the same user" in log()
