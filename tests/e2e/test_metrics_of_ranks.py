"""Metrics that other workers than the leader's first write."""

import json
import signal
import sys
from pathlib import Path

import pytest
from harness import MUSTER, TORCH_PYTHON, Cluster, Process, emulate, muster, statuses, succeeded
from variants import full_size

HYPERTUNE = {"CLOUD_ML_HP_METRIC_FILE": "report"}


def script(text):
    """In `text`, `log NAME VALUE` writes a metric, and `await FILE` waits for a file."""
    log = 'log() { echo "{\\"$1\\": $2}" >> $MUSTER_METRICS; }'
    Path("worker.sh").write_text(f'{log}\nawait() {{ until [ -e "$1" ]; do sleep 0.01; done; }}\n{text}\n')
    return ["sh", Path("worker.sh").resolve()]


def journal_metrics():
    """Each metric's steps and values."""
    metrics = {}
    for line in map(json.loads, Path("logs/muster-job.jsonl").read_text().splitlines()):
        for name, value in line.get("values", {}).items():
            metrics.setdefault(name, []).append((line["step"], value))
    return metrics


def test_each_name_comes_once_from_its_lowest_rank_on_any_node():
    worker = script("""
[ $RANK = 0 ] || log only_others $RANK
[ $RANK = 3 ] && log last_stage 0.5 && log last_stage NaN
log everyone $RANK; log everyone 1$RANK""")
    cluster = Cluster(2, "run", "--log-dir", "logs", "--procs-per-node", 2, "--", *worker, vertex=True, env=HYPERTUNE)
    assert statuses(cluster.start_all()) == [0, 0]
    assert journal_metrics() == {
        "everyone": [(0, 0), (1, 10)],
        "only_others": [(0, 1)],
        "last_stage": [(1, 0.5), (2, None)],
    }
    [events] = Path("logs").glob("events.*")
    assert (events.read_bytes().count(b"last_stage"), Path("report").read_text().count("last_stage")) == (2, 2)


@pytest.mark.parametrize("lowest", [0, 1])
def test_a_higher_rank_that_writes_first_is_not_taken(lowest):
    worker = script(f"[ $RANK = 2 ] && log loss 2; [ $RANK = {lowest} ] && await go && log loss $RANK; true")
    replicas = Cluster(3, "run", "--log-dir", "logs", "--log-level", "debug", "--", *worker).start_all()
    replicas[0].wait_for(r"Result\(.*\) from trainer 2")
    Path("go").touch()
    assert statuses(replicas) == [0, 0, 0]
    assert journal_metrics() == {"loss": [(0, lowest)]}


def test_each_round_chooses_anew_and_the_latest_value_comes_last():
    worker = " ".join(map(str, script("[ $RANK = $1 ] && log loss $2; true")))
    stages = [word for turn in ("1 1", "0 2", "1 3", "0 4") for word in ("--stage", f"{worker} {turn}")]
    succeeded(muster("run", "--log-dir", "logs", "--procs-per-node", 2, *stages))
    assert [value for _, value in journal_metrics()["loss"]] == [1, 2, 3, 4]


def test_an_evaluators_metrics_arrive():
    done = Path("evaluated").resolve()
    worker = script(f"[ $MUSTER_ROLE = evaluator ] && log accuracy 0.75 && touch {done}; await {done}")
    succeeded(emulate("vertex --evaluators 1", "run", "--log-dir", Path("logs").resolve(), "--", *worker))
    assert journal_metrics() == {"accuracy": [(0, 0.75)]}


def test_what_a_rank_writes_after_the_leaders_workers_have_stopped_arrives():
    worker = script("""[ $RANK = 1 ] && trap 'await go; log saved 1; exit' TERM
echo up; await never""")
    leader, other = Cluster(2, "run", "--log-dir", "logs", "--", *worker).start_all()
    other.wait_for("up")
    leader.wait_for("up").signal(signal.SIGTERM)
    leader.wait_for("the job was stopped")
    Path("go").touch()
    assert statuses([leader, other]) == [143, 143]
    assert journal_metrics() == {"saved": [(0, 1)]}


def test_a_replica_that_dies_at_the_end_is_not_waited_for():
    worker = script("[ $RANK = 1 ] && trap '' TERM; echo up; await never")
    leader, other = Cluster(2, "run", "--grace", "1h", "--", *worker).start_all()
    other.wait_for("up")
    leader.wait_for("up").signal(signal.SIGTERM)
    leader.wait_for("the job was stopped")
    other.signal(signal.SIGKILL)
    assert leader.wait() == 143


def test_the_ranks_of_a_launcher_are_told_apart():
    Path("train.py").write_text("""import muster, os
rank = int(os.environ["RANK"])
for _ in range(2):
    muster.log_metrics(loss=rank, **{f"of_{name}": rank for name in (1, 3) if rank >= name})""")
    command = [TORCH_PYTHON, "-m", "torch.distributed.run", "--nproc-per-node", 2, "train.py"]
    assert statuses(Cluster(2, "run", "--log-dir", "logs", "--", *command).start_all()) == [0, 0]
    assert journal_metrics() == {"loss": [(0, 0), (1, 0)], "of_1": [(0, 1), (1, 1)], "of_3": [(0, 3), (1, 3)]}


def test_ranks_that_all_log_every_step_send_the_leader_little():
    steps, nodes, workers = 20_000, 4, 16
    Path("lines").write_text("".join(f'{{"step": {step}, "loss": 0.{step}}}\n' for step in range(steps)))
    worker = script(f"""[ $RANK = 0 ] || await go
cat lines >> $MUSTER_METRICS; [ $RANK = {nodes * workers - 1} ] && log last 1; true""")
    words = ["run", "--log-dir", "logs", "--log-level", "debug", "--procs-per-node", workers, "--", *worker]
    replicas = Cluster(nodes, *words).start_all()
    replicas[0].wait_for("rank 0 exited")
    Path("go").touch()
    assert statuses(replicas) == [0] * nodes
    metrics = journal_metrics()
    assert ([step for step, _ in metrics["loss"]], metrics["last"]) == (list(range(steps)), [(steps, 1)])
    for replica in replicas[1:]:
        sent = [int(line.split("(")[1][:-1]) for line in replica.output.splitlines() if "sending MetricBatch" in line]
        assert sum(sent) < steps / 2


@full_size
def test_a_long_backlog_of_another_node_arrives_whole():
    program = """import os
if os.environ["RANK"] == "1":
    open(os.environ["MUSTER_METRICS"], "a").writelines(f'{{"loss": {n}}}\\n' for n in range(50_000))"""
    assert statuses(Cluster(2, "run", "--log-dir", "logs", "--", sys.executable, "-c", program).start_all()) == [0, 0]
    assert journal_metrics() == {"loss": [(n, n) for n in range(50_000)]}


def test_the_metrics_of_a_failed_attempt_arrive():
    worker = script("[ $RANK = 1 ] && log loss $MUSTER_ATTEMPT && exit 3; await never")
    job = Process([MUSTER, "run", "--log-dir", "logs", "--procs-per-node", 2, "--max-restarts", 1, "--", *worker])
    assert (job.wait(), journal_metrics()) == (3, {"loss": [(0, 0), (1, 1)]})
