"""--log-level."""

import json
import re
import signal

import pytest
from harness import IDLE, Cluster, emulate, muster, statuses, succeeded

SHARED_GPU = {"CUDA_VISIBLE_DEVICES": "0"}


@pytest.mark.parametrize(
    ("level", "shown"),
    [
        ("debug", {"debug", "info", "warning", "error"}),
        ("info", {"info", "warning", "error"}),
        ("warning", {"warning", "error"}),
        ("error", {"error"}),
    ],
)
def test_a_level_shows_itself_and_those_above(level, shown):
    done = muster("run", "--log-level", level, "--procs-per-node", 2, "sh", "-c", "echo mine; exit 3", env=SHARED_GPU)
    levels = re.findall(r"^muster: (?:(debug|warning|error): )?", done.stderr, re.MULTILINE)
    assert {name or "info" for name in levels} == shown
    assert (done.returncode, levels[-1], "mine" in done.stdout) == (3, "error", True)


def test_a_debug_log_tells_each_decision_message_and_signal():
    leader, follower = Cluster(2, "run", "--", *IDLE, env={"MUSTER_OPT_LOG_LEVEL": "debug"}).start_all()
    for replica in (leader, follower):
        replica.wait_for("up 0")
    follower.signal(signal.SIGTERM)
    assert statuses([leader, follower]) == [143, 143]
    steps = ["sending Hello", "received Start", "started rank 1", "received SIGTERM", "sending SIGTERM to rank 1"]
    assert re.search(".*".join([*steps, "rank 1 was killed by SIGTERM"]), follower.output, re.DOTALL)
    assert re.search(
        "enough are idle.*Leaving.* from trainer 1.*ending the job with status 143", leader.output, re.DOTALL
    )
    assert "Ping" not in follower.output


def test_a_debug_log_shows_no_secret():
    env = {"HF_TOKEN": "hf_0123456789", "MUSTER_TOKEN": "correct-horse"}
    done = emulate("local", "run", "--log-level", "debug", "true", "--api-key", "sk-argument", env=env)
    succeeded(done)
    assert "debug: " in done.stderr
    assert [secret for secret in (*env.values(), "sk-argument") if secret in done.stderr] == []


def test_debug_lines_have_their_severity_where_logs_are_json():
    cluster = Cluster(1, "run", "--log-level", "debug", "true", vertex=True)
    replica = cluster.start(0)
    assert replica.wait() == 0
    assert {json.loads(line)["severity"] for line in replica.output.splitlines()} == {"DEBUG"}


def test_the_emulator_takes_it_too():
    done = muster("emulate", "--platform", "local", "--log-level", "debug", "--", "true")
    assert "debug: emulator: trainer-0 exited with status 0" in done.stderr


@pytest.mark.parametrize("level", ["info", "error"])
def test_a_rehearsals_status_does_not_depend_on_it(level):
    work = "echo up $RANK; [ $MUSTER_ATTEMPT = 1 ] || exec sleep 600"
    options = ["--log-level", level, "--min-nodes", 1, "--last-call", "2s", "--show-ranks", 1]
    succeeded(emulate("vertex --fault gone:1@/up/", "run", *options, "--", "sh", "-c", work))
