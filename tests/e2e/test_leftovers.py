"""What still works when a worker has succeeded is awaited, and nothing outlives the job."""

import os
import signal
import sys
from pathlib import Path

import pytest
from harness import (
    IDLE,
    MUSTER,
    Cluster,
    Process,
    emulate,
    emulation,
    family,
    live_processes,
    muster,
    signal_all,
    succeeded,
    wait_until,
)

UPLOAD = "until [ -e go ]; do sleep 0.1; done; touch uploaded"


@pytest.mark.parametrize("start", ["sh upload.sh &", "setsid sh upload.sh >/dev/null 2>&1 &", "(nohup sh upload.sh &)"])
def test_a_background_upload_is_awaited_and_named(start):
    Path("upload.sh").write_text(UPLOAD)
    job = Process([MUSTER, "run", "sh", "-c", start]).wait_for("waiting for what the workers left running: .*sh")
    Path("go").touch()
    assert (job.wait(), Path("uploaded").exists()) == (0, True)


def test_an_upload_is_awaited_beyond_the_grace_while_it_moves_data():
    upload = "for part in $(seq 25); do head -c 100000 /dev/zero >> bucket; sleep 0.2; done"
    succeeded(muster("run", "--grace", "1s", "sh", "-c", f"({upload}) &"))
    assert Path("bucket").stat().st_size == 2_500_000


def test_the_next_stage_waits_for_it():
    succeeded(muster("run", "--stage", "sh -c '(sleep 1.5; touch made) &'", "--stage", "test -e made"))


def test_what_does_nothing_is_named_when_it_is_ended():
    done = muster("run", "--grace", "200ms", "sh", "-c", "sleep 600 &")
    assert (done.returncode, live_processes()) == (0, [])
    assert "warning: ending what the workers left running: sleep" in done.stderr.replace("'", "")


def test_a_signal_that_cuts_an_upload_short_shows_in_the_status():
    job = Process([MUSTER, "run", "sh", "-c", f"({UPLOAD}) &"]).wait_for("waiting for what the workers left running")
    job.signal(signal.SIGTERM)
    assert job.wait() == 143
    assert "was stopped while it waited for" in job.report()


def test_so_does_the_loss_of_a_node_whose_upload_is_awaited():
    leader, follower = Cluster(2, "run", "sh", "-c", f"[ $RANK = 0 ] || ({UPLOAD}) &").start_all()
    follower.wait_for("waiting for what the workers left running")
    follower.signal(signal.SIGKILL)
    assert leader.wait() == 69
    assert "while it still had an upload or output to finish" in leader.output


def test_so_does_a_signal_that_cuts_a_filter_short():
    job = Process([MUSTER, "run", "bash", "-c", "exec > >(cat > part; exec sleep 600); echo all"])
    job.wait_for("waiting for what the workers left running").signal(signal.SIGTERM)
    assert job.wait() == 143
    assert "was stopped while it waited for" in job.report()


BUSY_DAEMON = "sh -c 'while :; do head -c 100000 /dev/zero > bucket; sleep 0.01; done &'"


def test_the_time_limit_ends_a_busy_daemon_of_the_setup_and_shows_in_the_status():
    done = muster("run", "--time-limit", "3s", "--grace", "1s", "--setup", BUSY_DAEMON, "true")
    assert (done.returncode, live_processes()) == (124, [])


def test_a_signal_while_the_workers_stop_hurries_the_setups_daemons_too():
    script = """trap 'echo saving; until [ -e go ]; do sleep 0.01; done; exit' TERM; touch up-$RANK
until [ $RANK = 1 -a -e up-0 ]; do sleep 0.01; done; exit 3"""
    options = ["--procs-per-node", 2, "--grace", "5s", "--log-level", "debug", "--setup", BUSY_DAEMON]
    job = Process([MUSTER, "run", *options, "sh", "-c", script]).wait_for("saving")
    job.signal(signal.SIGTERM)
    job.wait_for("received SIGTERM")
    Path("go").touch()
    assert job.wait() == 3


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pythons_helpers_do_not_hold_the_job(method):
    script = f"""import multiprocessing, os
if __name__ == "__main__":
    pool = multiprocessing.get_context("{method}").Pool(2)
    pool.map(abs, range(4))
    os._exit(0)"""
    Path("train.py").write_text(script)
    done = muster("run", "--grace", "1h", sys.executable, "train.py")
    assert (done.returncode, live_processes()) == (0, [])


EVALUATOR = "[ $MUSTER_ROLE = evaluator ] || exit 0; until [ -e go ]; do sleep 0.1; done; touch evaluated; exit {}"


@pytest.mark.parametrize("status", [0, 9])
def test_an_evaluator_finishes_after_the_trainers_and_its_status_counts(status):
    job = Process(emulation("vertex --evaluators 1", "run", "sh", "-c", EVALUATOR.format(status)))
    job.wait_for("waiting for the workers to finish")
    Path("go").touch()
    assert (job.wait(), Path("evaluated").exists()) == (status, True)


def test_an_evaluator_that_is_still_setting_up_evaluates():
    setup = "sh -c '[ $MUSTER_ROLE != evaluator ] || until [ -e go ]; do sleep 0.1; done'"
    command = ["run", "--log-level", "debug", "--setup", setup, "sh", "-c", EVALUATOR.format(0)]
    job = Process(emulation("vertex --evaluators 1", *command)).wait_for("workerpool3-0.*received Stop")
    Path("go").touch()
    assert (job.wait(), Path("evaluated").exists()) == (0, True)


def test_an_evaluator_that_never_ends_is_named_when_it_is_stopped():
    script = "[ $MUSTER_ROLE = evaluator ] || exit 0; exec sleep 600"
    done = emulate("vertex --evaluators 1", "run", "--grace", "300ms", "sh", "-c", script)
    assert done.returncode == 0
    assert "which has not ended by itself since the stage succeeded" in done.stderr


def test_a_daemon_of_the_setup_serves_every_attempt_and_stage_and_ends_with_the_job():
    Path("daemon.sh").write_text("sleep 600 >/dev/null 2>&1 & echo $! > pid")
    is_there = "sh -c 'kill -0 $(cat pid) && [ $MUSTER_ATTEMPT = 1 ]'"
    done = muster("run", "--max-restarts", 1, "--setup", "sh daemon.sh", "--stage", is_there, "--stage", is_there)
    assert (done.returncode, live_processes()) == (0, [])


@pytest.mark.parametrize("status", [0, 1])
def test_nothing_outlives_the_job_or_holds_its_output(status):
    done = muster("run", "--grace", "1s", "--", "sh", "-c", f"(setsid sleep 600 &); sleep 600 & exit {status}")
    assert done.returncode == status
    assert live_processes() == []
    assert os.listdir(os.environ["TMPDIR"]) == []


def test_workers_die_when_both_musters_are_killed_at_once():
    job = Process([MUSTER, "run", "sh", "-c", "sh -c 'echo up; exec sleep 600'; true"]).wait_for("up")
    musters = family(job.pid)[:2]
    signal_all(musters, signal.SIGSTOP)
    signal_all(musters, signal.SIGKILL)
    wait_until(lambda: not live_processes(), "the workers' end")


def test_workers_die_when_a_suspended_muster_is_killed():
    job = Process([MUSTER, "run", *IDLE]).wait_for("up")
    job.signal(signal.SIGTSTP)
    os.waitid(os.P_PID, job.pid, os.WSTOPPED | os.WNOWAIT)
    job.signal(signal.SIGKILL)
    wait_until(lambda: not live_processes(), "the workers' end")
