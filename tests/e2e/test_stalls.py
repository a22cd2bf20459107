"""Mounts that stall, disks that fill, and folders and descriptors that go missing."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import IDLE, MUSTER, ROOT, Cluster, Process, build_flags, family, muster, run, statuses, succeeded

STALLED_MOUNT = ["unshare", "-rm", sys.executable, ROOT / "tests/programs/stalled_mount.py"]
needs_fuse = pytest.mark.usefixtures("_fuse")


@pytest.fixture
def _fuse():
    if run([*STALLED_MOUNT, "trial", "true"]).returncode != 0:
        pytest.skip("this user cannot mount with FUSE")


def on_stalled_mount(*words, env=None):
    """Starts `muster` with ./mount stalled. Returns the process, and muster's own pid."""
    settings = [f"{name}={value}" for name, value in (env or {}).items()]
    job = Process([*STALLED_MOUNT, "mount", "env", *settings, MUSTER, *words]).wait_for(r"pid \d+\n")
    return job, int(re.search(r"pid (\d+)", job.output)[1])


def with_small_disk(script):
    return run(["unshare", "-rm", "sh", "-ec", f"mkdir disk; mount -t tmpfs -o size=2m none disk; {script}", MUSTER])


@needs_fuse
@pytest.mark.skipif("-fsanitize=thread" in build_flags(), reason="ThreadSanitizer itself writes to TMPDIR")
def test_a_stalled_log_folder_and_tmpdir_hold_up_neither_the_start_nor_the_report():
    script = """echo '{"loss": 1}' >> $MUSTER_METRICS; echo oops; exit 3"""
    job, _ = on_stalled_mount(
        "run", "--log-dir", "mount/logs", "sh", "-c", script, env={"TMPDIR": f"{Path.cwd()}/mount"}
    )
    assert job.wait() == 3
    assert job.output.index("status 3") < job.output.index("does not answer, so the failure report is not there")
    assert "the last metrics did not reach TensorBoard's folder" in job.output
    assert job.output.endswith("  | oops\n")


@needs_fuse
def test_a_program_on_a_stalled_mount_can_be_stopped():
    words = ["--setup", "mount/prepare", "--log-level", "debug", "--grace", "100ms", "true"]
    job, pid = on_stalled_mount("run", *words)
    job.wait_for("started setup")
    os.kill(pid, signal.SIGTERM)
    assert job.wait() == 143
    assert "a process cannot be killed, and is left behind" in job.output
    assert "received SIGTERM" in job.report()


@needs_fuse
def test_a_script_on_a_stalled_mount_is_suspected_and_can_be_stopped():
    job, pid = on_stalled_mount("run", "sh", "mount/train.sh")
    job.wait_for("is not ready after 5s; its command, PATH")
    os.kill(pid, signal.SIGTERM)
    assert job.wait() == 143


@needs_fuse
def test_a_killed_supervisor_is_reported_though_a_mount_holds_its_threads():
    job, pid = on_stalled_mount("run", "--log-dir", "mount/logs", "--", *IDLE)
    job.wait_for("up")
    os.kill(family(pid)[1], signal.SIGKILL)
    job.wait_for("supervisor, which was killed by SIGKILL")


def test_a_supervisor_that_is_stuck_is_ended_by_a_signal():
    job = Process([MUSTER, "run", "--", *IDLE]).wait_for("up")
    os.kill(family(job.pid)[1], signal.SIGSTOP)
    job.signal(signal.SIGTERM)
    assert (job.wait(), "did not act on SIGTERM for 5s" in job.output) == (143, True)


@needs_fuse
def test_the_doctor_names_a_stalled_folder():
    env = {"AZUREML_RUN_ID": "r", "AZURE_ML_OUTPUT_model": f"{Path.cwd()}/mount/model"}
    job, _ = on_stalled_mount("doctor", env=env)
    job.wait_for("mount/model, has not answered for 5s")


def test_a_failure_file_that_cannot_be_opened_holds_up_no_replica():
    Path("logs").mkdir()
    os.mkfifo("logs/muster-failure-trainer-0.json")
    replicas = Cluster(2, "run", "--log-dir", "logs", "--peer-timeout", "2s", "sh", "-c", "exit 3").start_all()
    assert statuses(replicas) == [3, 3]
    assert "the failure report is not there" in replicas[0].output
    assert json.loads(Path("logs/muster-failure-trainer-1.json").read_text())["status"] == 3


def test_a_scratch_folder_that_is_cleaned_away_comes_back_with_its_sockets_and_metrics():
    Path("first.sh").write_text("""exec 3>> $MUSTER_METRICS; echo '{"before": 1}' >&3
rm -r $TMPDIR/muster-*; echo '{"unlinked": 2}' >&3
until [ -S $MUSTER_CHANNEL ]; do sleep 0.01; done
$MUSTER status --pid $PPID > status; until rm -rf $TMPDIR/muster-*; do :; done""")
    second = """sh -c 'echo {\\"after\\": 3} >> $MUSTER_METRICS'"""
    succeeded(muster("run", "--stage", "sh first.sh", "--stage", second, env={"MUSTER": MUSTER}))
    assert "running" in Path("status").read_text()
    events = b"".join(file.read_bytes() for file in Path("logs").glob("events.*"))
    assert [events.count(name) for name in (b"before", b"unlinked", b"after")] == [1, 1, 1]


def test_a_full_tmpdir_is_passed_over():
    done = with_small_disk("""cat /dev/zero > disk/zeros || true; cd disk; TMPDIR=/proc/$$/cwd
"$0" run --log-dir ../logs -- sh -c 'echo {\\"loss\\": 1} >> $MUSTER_METRICS'""")
    succeeded(done)
    assert "is full" in done.stderr
    assert list(Path("logs").glob("events.*"))


def test_metrics_that_the_trainer_cannot_write_are_told(small_data):
    train = f"MUSTER_METRICS=/dev/full exec {MUSTER} train --data {small_data} --hidden 4 --epochs 2 --device cpu"
    done = muster("run", "--", "sh", "-c", train)
    succeeded(done)
    assert done.stderr.count("metrics of rank 0 are being lost, since /dev/full cannot be written: No space") == 1


@pytest.mark.skipif("-fsanitize" in build_flags(), reason="the sanitizers need descriptors of their own")
def test_a_leader_without_descriptors_says_so():
    cluster = Cluster(30, "run", "--join-timeout", "1h", "--", *IDLE)
    place = ["--nodes", 30, "--node-rank", 0, "--leader", f"127.0.0.1:{cluster.port}"]
    leader = Process(["prlimit", "--nofile=24:24", MUSTER, "run", *place, "--join-timeout", "1h", "--", *IDLE])
    for index in range(1, 30):
        cluster.start(index)
    assert leader.wait() == 78
    assert "Too many open files; the limit is 24" in leader.report()


@pytest.mark.skipif("-fsanitize" in build_flags(), reason="the sanitizers keep freed memory")
@pytest.mark.parametrize("framework", ["torch", "mpi"])
def test_restarts_do_not_make_the_supervisor_grow(framework):
    script = "grep VmRSS /proc/$PPID/status; [ $MUSTER_ATTEMPT = 150 ]"
    output = succeeded(muster("run", "--framework", framework, "--max-restarts", 150, "--", "sh", "-c", script))
    kilobytes = [int(number) for number in re.findall(r"(\d+) kB", output)]
    assert kilobytes[150] - kilobytes[50] < 1000


def test_the_emulator_stops_starting_replicas_when_it_is_signalled():
    script = ": > started-$RANK; echo up; exec sleep 600"
    job = Process([MUSTER, "emulate", "--platform", "azureml", "--nodes", 512, "sh", "-c", script]).wait_for("up")
    job.signal(signal.SIGTERM)
    assert job.wait() == 143
    assert len(list(Path().glob("started-*"))) < 512
