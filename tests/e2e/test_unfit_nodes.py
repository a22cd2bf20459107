"""Bad nodes leave the job. tests/unit has the rules, and a job of 1,024 nodes."""

import json
import re
from pathlib import Path

import pytest
from blaming import failure
from harness import MUSTER, Process, emulate, emulation, muster, succeeded

ECC = "echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered' >&2; exit 1"
SAYS_WHERE = "echo trained $RANK on $SLURM_NODEID"


def on_slurm(nodes, *words):
    return emulate("slurm", "run", "--log-dir", "logs", *words, nodes=nodes)


def events(kind):
    lines = map(json.loads, Path("logs/muster-job.jsonl").read_text().splitlines())
    return [line for line in lines if line["event"] == kind]


def nodes_by_rank(done):
    """In the last attempt."""
    return dict(re.findall(r"trained (\d) on (\d)", succeeded(done)))


@pytest.mark.parametrize("bad", [0, 1])
def test_a_spare_takes_the_place_of_a_node_whose_gpu_has_failed(bad):
    report = 'echo "{\\"step\\": $MUSTER_ATTEMPT, \\"loss\\": $RANK}" >> $MUSTER_METRICS'
    script = f"[ $SLURM_NODEID = {bad} ] && {{ {ECC}; }}; {SAYS_WHERE}; {report}; {report}"
    done = on_slurm(3, "--spares", 1, "sh", "-c", script)
    assert nodes_by_rank(done) == {"0": "0", "1": "1", str(bad): "2"}
    [unfit] = events("unfit")
    assert (unfit["replica"], "uncorrectable ECC" in unfit["text"]) == (f"trainer {bad}", True)
    assert [line["values"] for line in events("metrics") if line["step"] == 1] in ([{"loss": 0}], [{"loss": 0}] * 2)
    assert re.search(r"warning: .*\(RuntimeError: CUDA error: unc.*stopping this attempt", done.stderr)
    assert done.stderr.splitlines()[-1].endswith(f"hosts to avoid: {unfit['host']}")


def test_without_a_spare_the_job_ends_at_once_and_says_where_not_to_try():
    done = on_slurm(2, "--max-restarts", 3, "sh", "-c", f"[ $SLURM_NODEID = 0 ] || {{ {ECC}; }}")
    assert (done.returncode, len(events("start"))) == (1, 1)
    assert (failure()["retry"], failure()["unfit_hosts"]) == ("elsewhere", [failure()["host"]])
    assert f"hosts to avoid: {failure()['host']}" in done.stderr


@pytest.mark.parametrize(("script", "retry"), [("import absent", "useless"), ("raise KeyError(1)", "may help")])
def test_a_bug_on_every_rank_drops_no_node(script, retry):
    done = on_slurm(3, "--spares", 1, "--max-restarts", 3, "python3", "-c", script)
    assert (done.returncode, events("unfit")) == (1, [])
    assert (failure()["retry"], failure()["unfit_hosts"]) == (retry, [])


@pytest.mark.parametrize("option", ["--setup", "--health-check"])
@pytest.mark.parametrize("bad", [0, 1, 2])
def test_a_node_whose_check_fails_where_others_pass_is_left_out(option, bad):
    check = f"sh -c '[ $SLURM_NODEID != {bad} ]'"
    waits = "until grep -q unfit logs/muster-job.jsonl; do sleep 0.05; done"
    done = on_slurm(3, "--spares", 1, option, check, "sh", "-c", f"{waits}; {SAYS_WHERE}")
    assert set(nodes_by_rank(done).values()) == {"0", "1", "2"} - {str(bad)}
    assert [line["replica"] for line in events("unfit")] == [f"trainer {bad}"]


def test_a_check_that_fails_everywhere_is_no_nodes_fault():
    done = on_slurm(3, "--spares", 1, "--health-check", "false", "true")
    assert (done.returncode, events("unfit"), failure()["unfit_hosts"]) == (1, [], [])
    assert "health check on node" in failure()["summary"]


def test_the_health_check_runs_before_every_attempt_and_the_setup_once():
    steps = ["--setup", "echo setup", "--health-check", "echo check", "--max-restarts", 1]
    done = muster("run", *steps, "sh", "-c", "echo work; [ $MUSTER_ATTEMPT = 1 ]")
    assert re.findall(r"(\w+)\n", succeeded(done)) == ["setup", "check", "work", "check", "work"]


def test_a_leader_without_workers_still_answers_and_stops_the_job():
    script = f"[ $SLURM_NODEID = 0 ] && {{ {ECC}; }}; [ $MUSTER_ATTEMPT = 0 ] || {{ echo up $RANK; exec sleep 600; }}"
    job = Process(emulation("slurm", "run", "--min-nodes", 1, "sh", "-c", script)).wait_for("up 0")
    status = json.loads(succeeded(muster("status", "--json", "--pid", job.pid)))
    assert [(worker["rank"], worker["node"]) for worker in status["workers"]] == [(0, 1)]
    job.popen.terminate()
    assert job.wait() == 143


def test_a_frozen_node_is_lost_although_the_hang_timeout_is_shorter():
    options = ["--spares", 1, "--hang-timeout", "1s", "--peer-timeout", "7s", "--grace", "1s"]
    script = "echo rank $RANK up; [ $MUSTER_ATTEMPT != 0 ] || exec sleep 600"
    command = [MUSTER, "emulate", "--platform", "vertex", "--nodes", 3, "--fault", "freeze:1@/rank 1 up/"]
    job = Process([*command, "--", "muster", "run", *options, "sh", "-c", script]).wait_for("attempt 1")
    assert "was lost: no heartbeat" in job.output


def test_a_new_leader_is_told_which_nodes_are_unfit():
    script = f"""case $CLUSTER_SPEC in *'"type":"workerpool1","index":0'*) {ECC};; esac
        echo attempt $MUSTER_ATTEMPT rank $RANK; [ $MUSTER_ATTEMPT != 1 ] || exec sleep 600"""
    command = [MUSTER, "emulate", "--platform", "vertex", "--nodes", 3, "--fault", "preempt:0@/attempt 1 rank 1/"]
    job = Process([*command, "--", "muster", "run", "--spares", 1, "--grace", "1s", "sh", "-c", script])
    assert (job.wait(), "attempt 2 rank 1" in job.output, "hosts to avoid" in job.output) == (0, True, True)


def test_what_a_health_check_leaves_running_is_not_awaited():
    done = muster("run", "--health-check", "sh -c 'sleep 600 &'", "true")
    assert (done.returncode, "left running" in done.stderr) == (0, False)
