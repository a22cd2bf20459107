"""--setup, and --checkpoint-dir."""

import json
import signal
from pathlib import Path

from harness import IDLE, MUSTER, SHOW, Cluster, Process, emulate, muster, results, statuses, succeeded


def test_it_runs_once_on_each_node_and_before_any_worker():
    setup = ["--setup", "sh -c 'echo a$MUSTER_NODE_RANK >>log'", "--setup", "sh -c 'echo b$MUSTER_NODE_RANK >>log'"]
    stages = ["--stage", "sh -c 'echo work >>log'"] * 2
    succeeded(emulate("azureml --replicas-per-node 2", "run", *setup, *stages))
    lines = Path("log").read_text().split()
    assert sorted(lines[:4]) == ["a0", "a1", "b0", "b1"]
    assert lines.index("a1") < lines.index("b1")
    assert lines[4:] == ["work"] * 8


def test_the_others_wait_and_no_timeout_counts():
    slow = "sh -c '[ $MUSTER_NODE_RANK = 0 ] || { sleep 4; touch ready; }'"
    options = ["--hang-timeout", "2s", "--join-timeout", "3s", "--setup", slow]
    succeeded(emulate("local", "run", *options, "--", "test", "-e", "ready"))


def test_its_failure_is_reported_like_a_workers():
    failing = "sh -c 'echo no such package; exit $((MUSTER_NODE_RANK * 7))'"
    done = emulate("local", "run", "--log-dir", "logs", "--setup", failing, "--", "touch", "worked")
    assert (done.returncode, Path("worked").exists()) == (7, False)
    report = json.loads(Path("logs/muster-failure-trainer-0.json").read_text())
    assert (report["node"], report["last_lines"]) == (1, ["no such package"])
    assert report["summary"].startswith("setup on node 1")


def test_no_command_follows_one_that_has_failed():
    done = muster("run", "--setup", "sh -c 'exit 7'", "--setup", "touch second", "--", "true")
    assert (done.returncode, Path("second").exists()) == (7, False)


def test_a_restart_repeats_only_a_setup_that_failed():
    setup = "sh -c 'echo $MUSTER_ATTEMPT >>log; [ $MUSTER_ATTEMPT != 0 ]'"
    succeeded(muster("run", "--max-restarts", 2, "--setup", setup, "--", "sh", "-c", "[ $MUSTER_ATTEMPT = 2 ]"))
    assert Path("log").read_text().split() == ["0", "1"]


def test_a_replica_that_comes_back_sets_up_again():
    cluster = Cluster(2, "run", "--setup", "echo set up", "--", *IDLE, vertex=True)
    leader, follower = cluster.start_all()
    follower.wait_for("up 0").signal(signal.SIGKILL)
    returned = cluster.start(1).wait_for("up 1")
    assert (leader.wait_for("up 1").output.count("set up"), returned.output.count("set up")) == (1, 1)


def test_it_has_a_deadline():
    done = muster("run", "--setup-timeout", "200ms", "--setup", "sleep 600", "--", "true")
    assert done.returncode == 124
    assert "(--setup-timeout)" in done.stderr


def test_a_signal_stops_it():
    job = Process([MUSTER, "run", "--setup", "sh -c 'echo begun; exec sleep 600'", "--", "true"]).wait_for("begun")
    job.signal(signal.SIGTERM)
    assert job.wait() == 143


def test_replicas_must_agree_that_there_is_one():
    cluster = Cluster(2, "run", "--", "true")
    assert statuses([cluster.start(0), cluster.start(1, {"MUSTER_OPT_SETUP": "true"})]) == [78, 78]


def test_the_checkpoint_folder_can_be_named():
    [worker] = results(succeeded(muster("run", "--checkpoint-dir", "saved", "--", *SHOW)))
    assert worker["MUSTER_CHECKPOINT_DIR"] == str(Path("saved").resolve())
