"""Which failures and losses start another attempt, where it begins, and when the time is up."""

import json
import re
import signal
from pathlib import Path

import pytest
from harness import IDLE, MUSTER, Cluster, Process, emulate, has_sanitizers, muster, statuses, succeeded, wait_until

SAVES_ON_USR1 = """
import signal, sys
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(print("saved")))
print("up")
signal.pause()
"""


def attempts_of(script, *options):
    done = muster("run", "--max-restarts", 3, *options, "sh", "-c", f"echo; {script}")
    return done.returncode, done.stdout.count("\n")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], (4, 4)),
        (["--restart-on", "1,2"], (3, 3)),
        (["--restart-on", "[1, 3]"], (2, 2)),
        (["--restart-on", "1", "--restart-on", "2-3"], (4, 4)),
        (["--no-restart-on", "2"], (2, 2)),
        (["--max-attempts", "2"], (2, 2)),
    ],
)
def test_statuses_and_the_limit_choose_the_restarts(options, expected):
    assert attempts_of("exit $((MUSTER_ATTEMPT + 1))", *options) == expected


def test_a_listed_status_restarts_even_after_an_error_that_would_come_back():
    assert attempts_of("python3 -c 'import no_such_module'") == (1, 1)
    assert attempts_of("python3 -c 'import no_such_module'", "--restart-on", 1) == (1, 4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--restart-on", "oom"], "a status in --restart-on is 'oom'"),
        (["--no-restart-on", "256"], "from 1 to 255"),
        (["--restart-on", "1-5", "--no-restart-on", "3"], "status 3 is in both"),
        (["--stop-signal", "KILL"], "expected TERM, INT"),
        (["--standby", "--no-python-hook"], "the hook holds the interpreters"),
    ],
)
def test_bad_options_are_refused(options, cause):
    done = muster("run", *options, "true")
    assert done.returncode == 2
    assert cause in done.stderr


def test_the_delay_comes_before_a_restart_and_is_no_timeout():
    options = ["--max-restarts", 1, "--restart-delay", "1500ms", "--join-timeout", "500ms", "--grace", "0s"]
    times = succeeded(muster("run", *options, "sh", "-c", "date +%s.%N; [ $MUSTER_ATTEMPT = 1 ]")).split()
    assert float(times[1]) - float(times[0]) > 1.4


@pytest.mark.parametrize(("victim", "number"), [(1, signal.SIGKILL), (1, signal.SIGTERM), (0, signal.SIGKILL)])
def test_a_loss_ends_the_last_attempt_with_69(victim, number):
    cluster = Cluster(2, "run", "--max-attempts", 2, "--", *IDLE, vertex=True)
    replicas = cluster.start_all()
    for attempt in (0, 1):
        for replica in replicas:
            replica.wait_for(f"up {attempt}")
        replicas[victim].signal(number)
        replicas[victim].wait()
        if attempt == 0 or victim == 0:
            replicas[victim] = cluster.start(victim)
    assert replicas[1 - victim].wait() == 69
    assert "in the last of 2 attempts (--max-attempts)" in replicas[1 - victim].output


STAGES = [
    *("--setup", "echo set up"),
    *("--stage", "echo first"),
    *("--stage", "sh -c 'echo second $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 1 ] || sleep 600'"),
]


@pytest.mark.parametrize("victim", [0, 1])
def test_an_attempt_resumes_at_the_interrupted_stage_after_its_setup(victim):
    cluster = Cluster(2, "run", "--resume-stage", *STAGES, vertex=True)
    replicas = [replica.wait_for("second 0") for replica in cluster.start_all()]
    replicas[victim].signal(signal.SIGKILL)
    replicas[victim].wait()
    returned, survivor = cluster.start(victim), replicas[1 - victim]
    assert statuses([returned, survivor]) == [0, 0]
    assert re.findall(r"\] (set up|first|second \d)", returned.output) == ["set up", "second 1"]
    assert survivor.output.count("first") == 1


# Rank 1 finishes at once, and rank 0 when it is told.
SAVING = "sh -c 'echo attempt $MUSTER_ATTEMPT; [ $RANK = 1 ] || until [ -e saved ]; do sleep 0.02; done'"


def lose_finished_follower(cluster, number):
    leader, follower = cluster.start_all()
    journal = Path("logs/muster-job.jsonl")
    wait_until(lambda: journal.exists() and '"finish"' in journal.read_text(), "rank 1 to finish")
    follower.signal(number)
    return leader.wait_for("its workers had finished, so the job goes on without it")


@pytest.mark.parametrize("vertex", [False, True])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_losing_a_replica_that_has_finished_costs_nothing(vertex, number):
    leader = lose_finished_follower(Cluster(2, "run", "--log-dir", "logs", "--stage", SAVING, vertex=vertex), number)
    status = json.loads(succeeded(muster("status", "--json", "--pid", leader.pid)))
    assert status["workers"][1]["state"] == "finished"
    Path("saved").touch()
    assert leader.wait() == 0
    assert "attempt 1" not in leader.output


def test_its_loss_counts_once_a_further_stage_needs_it():
    cluster = Cluster(2, "run", "--log-dir", "logs", "--stage", SAVING, "--stage", "echo second")
    leader = lose_finished_follower(cluster, signal.SIGKILL)
    Path("saved").touch()
    assert leader.wait() == 69
    assert "trainer 1" in leader.report()
    assert "second" not in leader.output


def test_the_emulator_knows_that_it_was_not_needed():
    script = "[ $RANK = 1 ] && exec echo done; sleep 1; echo saving; sleep 4"
    succeeded(emulate("azureml --fault kill:1@/saving/", "run", "sh", "-c", script))


def test_at_the_time_limit_every_worker_saves():
    limit = "20s" if has_sanitizers() else "3s"  # The workers must have started by then.
    options = ["--time-limit", limit, "--stop-signal", "usr1", "--max-restarts", 3, "--log-dir", "logs"]
    done = emulate("vertex", "run", *options, "--", "bash", "-c", 'python3 -c "$0" | cat', SAVES_ON_USR1)
    assert (done.returncode, done.stdout.count("saved")) == (124, 2)
    report = json.loads(Path("logs/muster-failure-trainer-1.json").read_text())
    assert (report["kind"], report["summary"]) == ("signal", f"its time of {limit} is up (--time-limit)")


@pytest.mark.parametrize("index", [0, 1])
def test_the_time_limit_ends_a_wait_for_the_others(index):
    assert Cluster(2, "run", "--time-limit", "500ms", "true").start(index).wait() == 124


def test_the_stop_signal_takes_the_place_of_the_one_that_came():
    job = Process([MUSTER, "run", "--stop-signal", "SIGUSR1", "python3", "-c", SAVES_ON_USR1]).wait_for("up")
    job.signal(signal.SIGTERM)
    assert job.wait() == 143
    assert "saved" in job.output
