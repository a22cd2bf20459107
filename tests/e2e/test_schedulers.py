"""Slurm as far as its variables and signals go, and jobs that a platform starts again."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from harness import MUSTER, Process, family, inspect, muster, signal_all, succeeded

STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NODELIST": "localhost", "SLURM_STEP_NUM_TASKS": "1"}
STEP |= {"SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_CONF": "slurm.conf"}
# It counts the signals until its standard input ends.
COUNTER = """
import signal, sys
got = []
print("was", signal.signal(signal.SIGUSR1, lambda *_: got.append(print("got one", flush=True))).name, flush=True)
sys.stdin.read()
print("count", len(got))
"""


@pytest.fixture
def slurm():
    """Its commands only note how they were called."""
    Path("slurm.conf").write_text("# ProctrackType=proctrack/cgroup\nProctrackType = proctrack/linuxproc\n")
    Path("scontrol").write_text('#!/bin/sh\necho "$*" >> calls; [ "$1" != --oneliner ] || cat state\n')
    Path("squeue").write_text('#!/bin/sh\ncase "$*" in *%T*) echo RUNNING;; *%e) cat end;; *%x) echo n9;; esac\n')
    Path("end").write_text(str(int(time.time()) + 3600))
    for command in ("scontrol", "squeue"):
        Path(command).chmod(0o755)
    return STEP | {"PATH": f"{Path.cwd()}:/usr/bin:/bin", "SLURMD_NODENAME": "n1", "ENVIRONMENT": "BATCH"}


@pytest.mark.parametrize("to_all", [True, False])
def test_a_signal_arrives_once_and_a_wrapper_outlives_it(slurm, to_all):
    Path("counter.py").write_text(COUNTER)
    job = Process([MUSTER, "run", "--log-level", "debug", "--", "sh", "-c", "python3 counter.py; echo over"], slurm)
    job.wait_for("was SIG_DFL")
    signal_all(family(job.pid) if to_all else [job.pid], signal.SIGUSR1)
    job.wait_for("got one").wait_for("received SIGUSR1").popen.stdin.close()
    assert (job.wait(), "count 1\nover\n" in job.output, "sending SIGUSR1" in job.output) == (0, True, not to_all)


def test_the_stop_signal_takes_the_place_of_a_sigterm_that_reaches_every_process(slurm):
    Path("saver.py").write_text("""
import multiprocessing, signal, time
signal.signal(signal.SIGUSR1, lambda *_: exit("saved"))
helper = multiprocessing.get_context("fork").Process(target=lambda: (print("forked", flush=True), time.sleep(600)))
helper.start(); input(); helper.terminate(); helper.join()
print("up", flush=True); time.sleep(600)
""")
    job = Process([MUSTER, "run", "--stop-signal", "USR1", "--", "python3", "saver.py"], slurm).wait_for("forked")
    job.popen.stdin.write(b"\n")
    job.popen.stdin.flush()
    signal_all(family(job.wait_for("up").pid), signal.SIGTERM)
    assert (job.wait(), "saved" in job.output) == (143, True)


def test_a_scripts_own_trap_still_works(slurm):
    job = Process([MUSTER, "run", "--", "bash", "-c", "trap 'echo asked; exit' USR1; echo up; read"], slurm)
    job.wait_for("up").signal(signal.SIGUSR1)
    job.wait_for("asked")


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ("JobState=COMPLETING Reason=TimeLimit Restarts=0", "it has reached its time limit"),
        ("JobState=COMPLETING Reason=None Restarts=1", "Slurm has requeued it"),
        ("JobState=COMPLETING Reason=None Restarts=0", "it was cancelled"),
        ("JobState=RUNNING Reason=None Restarts=0", "it was sent SIGTERM"),
    ],
)
def test_a_stop_is_named(slurm, state, cause):
    Path("state").write_text(f"JobId=7 {state} Reboot=0")
    job = Process([MUSTER, "run", "--", "sh", "-c", "echo up; exec sleep 600"], slurm).wait_for("up")
    job.signal(signal.SIGTERM)
    assert (job.wait(), cause in job.report(), "n1" in job.output) == (143, True, False)


def test_a_job_is_queued_again_ahead_of_its_limit_and_without_an_unfit_node(slurm):
    Path("end").write_text(str(int(time.time()) + 4))
    assert muster("run", "--requeue", "--", "sleep", "600", env=slurm).returncode == 124
    Path("end").write_text("NONE")
    assert muster("run", "--requeue", "--", "false", env=slurm).returncode == 1
    done = muster("run", "--requeue", "--", "sh", "-c", "echo uncorrectable ECC error encountered; exit 1", env=slurm)
    assert "the job is being queued again, without n1" in done.stderr
    assert Path("calls").read_text().splitlines() == ["requeue 7", "requeue 7", "update JobId=7 ExcNodeList=n9,n1"]


def test_the_log_tells_of_a_requeue_before_that_can_end_the_log(slurm):
    Path("scontrol").write_text('#!/bin/sh\n[ "$1" != requeue ] || { read go < go; echo refused >&2; exit 1; }\n')
    os.mkfifo("go")
    job = Process([MUSTER, "run", "--requeue", "--time-limit", "200ms", "--", "sleep", "600"], slurm)
    job.wait_for("queued again")
    Path("go").write_text("\n")
    assert (job.wait(), "--requeue has failed: refused" in job.output) == (124, True)


@pytest.mark.parametrize(
    ("answer", "warnings"), [("echo COMPLETING None", []), ("echo down >&2; exit 1", ["--requeue has failed: down"])]
)
def test_a_job_that_may_have_been_cancelled_is_not_queued_again(slurm, answer, warnings):
    Path("squeue").write_text(f'#!/bin/sh\ncase "$*" in *%T*) {answer};; *%e) cat end;; esac\n')
    Path("calls").touch()
    done = muster("run", "--requeue", "--time-limit", "200ms", "--", "sleep", "600", env=slurm)
    assert re.findall("queued again|--requeue has failed.*", done.stderr) == warnings
    assert "requeue" not in Path("calls").read_text()


def test_requeueing_has_an_end_and_is_only_for_a_batch_job(slurm):
    broken = [
        "run",
        "--requeue",
        "--log-dir",
        "logs",
        "--",
        "sh",
        "-c",
        "echo uncorrectable ECC error encountered; exit 1",
    ]
    queued = ["queued again, without" in muster(*broken, env=slurm).stderr for _ in range(4)]
    assert queued == [True, True, True, False]
    assert "--requeue has no effect" in muster(*broken, env=slurm | {"ENVIRONMENT": ""}).stderr


def test_the_attempts_go_on_counting_until_the_job_has_succeeded(slurm):
    def attempts(status, **env):
        batch = slurm | {"SLURM_SUBMIT_DIR": str(Path.cwd())} | env
        worker = ["sh", "-c", f"echo $MUSTER_ATTEMPT; exit {status}"]
        return muster("run", "--max-restarts", "1", "--", *worker, env=batch).stdout.split()

    assert attempts(1) == ["0", "1"]
    assert attempts(1, SLURM_STEP_ID="1") == ["0", "1"]
    assert attempts(0, SLURM_RESTART_COUNT="1") == ["2"]
    assert attempts(0) == ["0"]
    assert attempts(0, SLURM_RESTART_COUNT="3") == ["3"]
    assert Path("muster-7/muster-job.jsonl").exists()


@pytest.mark.parametrize(("node", "trainer"), [(0, 1), (1, 0), (2, 2)])
def test_aws_batchs_main_node_leads_whatever_its_index(node, trainer):
    env = {"ID": f"3f2a#{node}", "NUM_NODES": "3", "NODE_INDEX": str(node), "MAIN_NODE_INDEX": "1"}
    if trainer > 0:
        env["MAIN_NODE_PRIVATE_IPV4_ADDRESS"] = "192.0.2.1"
    found = inspect({f"AWS_BATCH_JOB_{name}": value for name, value in env.items()})
    assert (found["platform"], found["job"]["id"], found["replica"]["index"]) == ("awsbatch", "3f2a", trainer)


def test_skypilots_first_address_leads_unless_a_launcher_has_given_ranks():
    env = {"SKYPILOT_NUM_NODES": "2", "SKYPILOT_NODE_RANK": "1", "SKYPILOT_NODE_IPS": "192.0.2.1\n192.0.2.2"}
    found = inspect(env)
    assert (found["platform"], found["replica"]["index"], found["leader"]["host"]) == ("skypilot", 1, "192.0.2.1")
    assert inspect(env | {"RANK": "0", "WORLD_SIZE": "1"})["platform"] == "local"
    assert succeeded(muster("run", "--nodes", "1", "--", "printenv", "WORLD_SIZE", env=env)) == "1\n"
