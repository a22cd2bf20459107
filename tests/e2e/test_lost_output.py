"""Output arrives whole, or its loss is told."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import DEADLINE, MUSTER, Cluster, Process, environment, muster, run, succeeded, wait_until


def lines_told_lost(stderr):
    return int(re.search(r"up to (\d+) lines? of output \(\d+ bytes\) did not reach stdout", stderr)[1])


def test_a_full_disk_is_told_with_the_number_of_lines():
    script = 'mkdir disk; mount -t tmpfs -o size=64k none disk; "$0" run seq 100000 > disk/out || echo $? > status'
    script += "; wc -l < disk/out"
    done = run(["unshare", "-rm", "sh", "-ec", script, MUSTER])
    assert int(succeeded(done)) + lines_told_lost(done.stderr) == 100_000
    assert "No space left on device" in done.stderr
    assert Path("status").read_text() == "74\n"


def test_a_job_runs_on_after_one_replica_has_lost_output_and_then_fails_everywhere():
    cluster = Cluster(2, "run", "--", "sh", "-c", "seq 1000; sleep 0.3; touch done-$RANK")
    leader = cluster.start(0)
    place = ["--nodes", "2", "--node-rank", "1", "--leader", f"127.0.0.1:{cluster.port}"]
    follower = run(["sh", "-c", 'exec "$@" > /dev/full', "sh", MUSTER, "run", *place, *cluster.words[1:]])
    assert (leader.wait(), follower.returncode, len(list(Path().glob("done-*")))) == (74, 74, 2)
    assert re.search("trainer 1 .* has lost output", leader.report())


def test_a_limit_on_file_size_is_told_at_every_log_level():
    done = run(["sh", "-c", 'ulimit -f 1; "$0" run --log-level error seq 10000 > out', MUSTER])
    assert (done.returncode, "did not reach stdout: File too large" in done.stderr) == (74, True)


@pytest.mark.parametrize(("ending", "status"), [("> /dev/full 2>&1", 74), ("2>&1 | head -1", 0)])
def test_a_loss_that_cannot_be_told_is_a_failure_unless_the_reader_has_left(ending, status):
    assert run(["bash", "-o", "pipefail", "-c", f'"$0" run seq 100000 {ending}', MUSTER]).returncode == status


def test_the_report_does_not_wait_for_a_blocked_stdout_and_a_signal_ends_the_wait():
    os.mkfifo("out")
    reader = os.open("out", os.O_RDWR)
    job = Process(["sh", "-c", 'exec "$0" run -- sh -c "seq 50000; echo real error >&2; exit 3" > out', MUSTER])
    job.wait_for(r"status 3.*\n(.*\n)*  \| real error")
    job.signal(signal.SIGTERM)
    assert job.wait() == 3
    assert os.read(reader, 1 << 20).count(b"\n") + lines_told_lost(job.output) == 50_000
    assert job.output.endswith("  | real error\n")
    os.close(reader)


def test_the_leader_stays_until_another_replicas_reader_has_everything():
    cluster = Cluster(2, "run", "--log-level", "debug", "--", "sh", "-c", "[ $RANK = 0 ] || seq 20000")
    leader = cluster.start(0)
    place = ["--nodes", "2", "--node-rank", "1", "--leader", f"127.0.0.1:{cluster.port}"]
    words = [MUSTER, "run", *place, *cluster.words[3:]]
    with subprocess.Popen(words, env=environment(), stdout=subprocess.PIPE, bufsize=0) as follower:
        leader.wait_for("sending Done")
        received = b""
        while not received.endswith(b" 20000\n"):
            assert "releasing the others" not in leader.output
            received += follower.stdout.read(100)
        assert (follower.wait(DEADLINE), leader.wait()) == (0, 0)


def test_what_others_have_written_to_the_same_file_is_not_overwritten():
    run(["sh", "-c", f"(echo first; {MUSTER} run sh -c 'echo second >&2') >log 2>log"])
    assert Path("log").read_text() == "first\nsecond\n"


LAGGING_TEE = "exec > >(sleep 0.3; tee log) 2>&1"


def test_a_scripts_own_filter_passes_on_the_last_lines():
    for _ in range(10):
        assert succeeded(muster("run", "bash", "-c", "exec > >(tee log) 2>&1; echo only")) == "only\n"
    for start in (LAGGING_TEE, "mkfifo p; (sleep 0.3; cat) < p & exec > p"):
        assert succeeded(muster("run", "bash", "-c", f"{start}; seq 1000")).count("\n") == 1000


def test_a_filter_that_does_nothing_is_no_hang_and_is_named_when_it_is_ended():
    done = muster("run", "--hang-timeout", "2s", "--grace", "3s", "bash", "-c", "exec > >(exec sleep 600); echo lost")
    assert done.returncode == 74
    assert re.search("has lost output, since .*sleep.* was ended before it had read its pipe", done.stderr)


def test_a_trap_keeps_its_filter_until_it_has_saved():
    script = "exec > >(tee log) 2>&1; trap 'sleep 1.5; echo saved; exit' TERM; sleep 600 & echo up; wait"
    job = Process([MUSTER, "run", "--grace", "1h", "bash", "-c", script]).wait_for("up")
    job.signal(signal.SIGTERM)
    assert (job.wait(), "saved" in job.output) == (143, True)


@pytest.mark.parametrize("leftover", ["true", "sleep 600"])
def test_the_error_behind_a_filter_is_in_the_report(leftover):
    done = muster("run", "bash", "-c", f"{LAGGING_TEE}; {leftover} & echo ValueError: the cause; exit 3")
    assert done.stderr.endswith("  | ValueError: the cause\n")


def test_a_filter_outlives_a_worker_that_is_stopped_for_anothers_failure():
    script = """[ $RANK = 0 ] && { until [ -e up -a -e written ]; do sleep 0.01; done; exit 3; }
exec > >(touch up; sed s/^/filtered:/); echo buffered; touch written; exec sleep 600"""
    done = muster("run", "--procs-per-node", 2, "bash", "-c", script)
    assert (done.returncode, done.stdout) == (3, "[rank 1] filtered:buffered\n")


@pytest.mark.parametrize(
    ("trap", "grace", "warning"),
    [
        ("kill -ABRT $$", "1h", "was killed by SIGABRT while it was stopping"),
        ("", "100ms", "has not ended within 100ms"),
    ],
)
def test_a_save_that_was_cut_short_is_told(trap, grace, warning):
    script = f"ulimit -c 0; trap '{trap}' TERM; touch up; while :; do sleep 0.01; done"
    job = Process([MUSTER, "run", "--grace", grace, "sh", "-c", script])
    wait_until(Path("up").exists, "the worker")
    job.signal(signal.SIGTERM)
    assert job.wait() == 143
    assert f"rank 0 {warning}" in job.output
