"""--min-nodes, --last-call and --spares, and the faults that rehearse them."""

import json
import re
import signal
from pathlib import Path

import pytest
from harness import (
    MUSTER,
    ROOT,
    TORCH_PYTHON,
    Cluster,
    Process,
    emulate,
    muster,
    run,
    slow_epochs,
    statuses,
    succeeded,
    wait_until,
)
from variants import as_variants

# Says where it is, and then waits until the file `stop` is there.
PLACE = "echo attempt $MUSTER_ATTEMPT: rank $RANK of $WORLD_SIZE; until [ -e stop ]; do sleep 0.02; done"
WORKER = ["--", "sh", "-c", PLACE]
RESUMABLE_DDP = ROOT / "bench/resumable_ddp.py"
# Each replica takes the machine's cores for its own, and here they share them.
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def places(replica):
    return re.findall(r"attempt (\d+): rank (\d+) of (\d+)", replica.output)


def finish(replicas):
    Path("stop").touch()
    return statuses(replicas)


def rehearsal(platform, faults, *command, nodes=3):
    options = [word for fault in faults for word in ("--fault", fault)]
    return [MUSTER, "emulate", "--platform", *platform.split(), "--nodes", nodes, *options, "--", "muster", *command]


@pytest.mark.parametrize("vertex", [False, True])
def test_it_shrinks_and_grows_with_dense_ranks_and_no_restart(vertex):
    cluster = Cluster(3, "run", "--min-nodes", 2, "--last-call", "1s", "--procs-per-node", 2, *WORKER, vertex=vertex)
    leader, middle, last = cluster.start_all()
    middle.wait_for("rank [23] of 6", 2).signal(signal.SIGKILL)
    last.wait_for("rank [23] of 4", 2)
    returned = cluster.start(1).wait_for("rank [23] of 6", 2)
    assert finish([leader, returned, last]) == [0, 0, 0]
    assert re.findall(r"starting (\d) workers", leader.output)[-3:] == ["6", "4", "6"]
    assert "the job goes on without trainer 1, on 2 nodes" in leader.output
    assert ("may end the job when any goes" in leader.output) == (not vertex)


def test_it_starts_with_those_that_came():
    done = run(rehearsal("azureml", ["absent:1"], "run", "--min-nodes", 2, "--last-call", "2s", "printenv", "RANK"))
    assert sorted(re.findall(r"\] (\d)$", succeeded(done), re.MULTILINE)) == ["0", "1"]


def test_a_node_that_returns_within_the_last_call_keeps_the_world_whole():
    cluster = Cluster(3, "run", "--min-nodes", 1, "--last-call", "10m", *WORKER)
    leader, follower, last = cluster.start_all()
    last.wait_for("attempt 0").signal(signal.SIGKILL)
    leader.wait_for(r"waiting for trainer 2; \S+ left \(--last-call\)")
    returned = cluster.start(2).wait_for("attempt 1: rank 2 of 3")
    assert finish([leader, follower, returned]) == [0, 0, 0]


def test_a_restart_does_not_wait_for_a_node_that_was_missing_before():
    script = "echo attempt $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 1 ]"
    cluster = Cluster(2, "run", "--min-nodes", 1, "--last-call", "3s", "--max-restarts", 1, "sh", "-c", script)
    leader = cluster.start(0)
    assert leader.wait() == 0
    assert "waiting for" not in leader.output.partition("attempt 0")[2]


@pytest.mark.parametrize("vertex", [False, True])
def test_it_never_runs_on_fewer_than_the_least(vertex):
    options = ["--min-nodes", 2, "--last-call", "1s", "--join-timeout", "3s"]
    leader, *others = Cluster(3, "run", *options, *WORKER, vertex=vertex).start_all()
    others[0].wait_for("of 3").signal(signal.SIGKILL)
    others[1].wait_for("of 2").signal(signal.SIGKILL)
    assert leader.wait() == 69
    assert "trainer 2" in leader.output.splitlines()[-1]
    assert {size for *_, size in places(leader)} <= {"2", "3"}


def test_the_job_ends_with_its_leader():
    leader, *others = Cluster(3, "run", "--min-nodes", 1, *WORKER).start_all()
    for replica in others:
        replica.wait_for("of 3")
    leader.signal(signal.SIGKILL)
    assert statuses(others) == [69, 69]
    assert "the leader (trainer 0 at 127.0.0.1" in others[0].report()


def test_a_leader_that_returns_hears_the_spare_before_it_starts():
    cluster = Cluster(2, "run", "--spares", 1, "--max-attempts", 2, *WORKER, vertex=True)
    leader, spare = cluster.start_all()
    spare.wait_for("is in reserve")
    leader.wait_for("attempt 0").signal(signal.SIGKILL)
    leader.wait()
    returned = cluster.start(0).wait_for("rank 0 of 1")
    assert finish([returned, spare]) == [0, 0]
    assert places(returned) == [("1", "0", "1")]


def test_followers_do_not_wait_long_for_a_leader_whose_machine_is_down():
    faults = ["partition:0@/rank 2 of 3/", "gone:0@/rank 2 of 3/"]
    done = run(rehearsal("azureml --isolate", faults, "run", "--min-nodes", 2, "--peer-timeout", "500ms", *WORKER))
    assert done.returncode == 69
    assert "cannot reach the leader" in done.stdout + done.stderr


def test_a_replacement_whose_setup_fails_is_left_out():
    options = ["--min-nodes", 2, "--last-call", "3s", "--setup", "sh -c 'exit ${BROKEN:-0}'"]
    cluster = Cluster(3, "run", *options, *WORKER, vertex=True)
    leader, follower, last = cluster.start_all()
    last.wait_for("of 3").signal(signal.SIGKILL)
    last.wait()
    replacement = cluster.start(2, {"BROKEN": "7"})
    leader.wait_for("exited with status 7")
    follower.wait_for("rank 1 of 2")
    assert finish([leader, follower, replacement]) == [0, 0, 0]


def test_it_does_not_grow_if_a_finished_stage_would_run_again():
    stages = ["--stage", "echo first stage", "--stage", f"sh -c '{PLACE}'"]
    cluster = Cluster(2, "run", "--min-nodes", 1, "--last-call", "0s", "--log-level", "debug", *stages)
    leader = cluster.start(0).wait_for("rank 0 of 1")
    newcomer = cluster.start(1)
    leader.wait_for("Idle.* from trainer 1", 2)
    succeeded(muster("status", "--pid", leader.pid))
    assert finish([leader, newcomer]) == [0, 0]
    assert places(leader) == [("0", "0", "1")]


def test_reports_number_the_nodes_as_the_platform_does():
    script = f"{PLACE}; [ $RANK = 0 ] || exit 7"
    cluster = Cluster(3, "run", "--min-nodes", 2, "--last-call", "0s", "sh", "-c", script)
    leader, last = cluster.start(0), cluster.start(2).wait_for("rank 1 of 2")
    workers = json.loads(succeeded(muster("status", "--json", "--pid", leader.pid)))["workers"]
    assert [worker["node"] for worker in workers] == [0, 2]
    assert finish([leader, last]) == [7, 7]
    assert "rank 1 on node 2" in leader.report()


def test_the_emulator_never_excuses_a_frozen_leader():
    faults = ["absent:1", "freeze:0@/rank 0 of 1/"]
    done = run(rehearsal("local", faults, "run", "--min-nodes", 1, "--last-call", "0s", *WORKER, nodes=2))
    assert done.returncode == 69


def test_workers_may_save_before_it_grows_and_the_newcomer_sets_up_first():
    script = f"trap 'sleep 4; echo saved >>log; exit' TERM; {PLACE}"
    options = ["--min-nodes", 1, "--last-call", "0s", "--setup", "sh -c 'echo set up >>log'", "--log-dir", "logs"]
    cluster = Cluster(2, "run", *options, "sh", "-c", script)
    leader = cluster.start(0).wait_for("of 1")
    newcomer = cluster.start(1).wait_for("rank 1 of 2")
    assert finish([leader, newcomer]) == [0, 0]
    assert Path("log").read_text().splitlines() == ["set up", "set up", "saved"]
    events = [json.loads(line) for line in Path("logs/muster-job.jsonl").read_text().splitlines()]
    assert [event["failure"] for event in events if event["event"] == "stop"] == [None]


def test_it_does_not_grow_in_its_last_attempt():
    cluster = Cluster(2, "run", "--min-nodes", 1, "--last-call", "0s", "--max-attempts", 1, *WORKER)
    leader = cluster.start(0).wait_for("of 1")
    newcomer = cluster.start(1).wait_for("is in reserve")
    assert finish([leader, newcomer]) == [0, 0]
    assert places(newcomer) == []


def test_a_spare_has_set_up_and_a_node_that_returns_becomes_the_spare():
    cluster = Cluster(3, "run", "--spares", 1, "--last-call", "1h", "--setup", "echo set up", *WORKER)
    leader, follower, spare = cluster.start_all()
    spare.wait_for("set up")
    follower.wait_for("attempt 0: rank 1 of 2").signal(signal.SIGKILL)
    spare.wait_for("attempt 1: rank 1 of 2")
    returned = cluster.start(1).wait_for("set up")
    spare.signal(signal.SIGKILL)
    returned.wait_for("attempt 2: rank 1 of 2")
    assert finish([leader, returned]) == [0, 0]
    assert (spare.output.count("set up"), returned.output.count("set up")) == (1, 1)


def test_spares_end_with_the_jobs_status():
    script = "until [ -e stop ]; do sleep 0.02; done; exit 7"
    replicas = Cluster(3, "run", "--spares", 2, "sh", "-c", script).start_all()
    for spare in replicas[1:]:
        spare.wait_for("is in reserve")
    assert finish(replicas) == [7, 7, 7]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_losing_a_spare_costs_nothing(number):
    leader, spare = Cluster(2, "run", "--spares", 1, *WORKER).start_all()
    spare.wait_for("is in reserve").signal(number)
    leader.wait_for("the job goes on without it")
    assert finish([leader]) == [0]
    assert places(leader) == [("0", "0", "1")]


def test_a_spare_whose_setup_fails_harms_nobody_and_is_not_used():
    setup = "sh -c 'exit $((MUSTER_NODE_RANK / 2 * 7))'"
    leader, follower, spare = Cluster(3, "run", "--spares", 1, "--setup", setup, *WORKER).start_all()
    leader.wait_for("exited with status 7; the job goes on without trainer 2")
    follower.wait_for("attempt 0").signal(signal.SIGKILL)
    assert statuses([leader, spare]) == [69, 69]


def test_a_node_of_several_replicas_comes_and_goes_as_one():
    options = ["--min-nodes", 2, "--last-call", "1s", "--framework", "mpi"]
    job = Process(rehearsal("azureml --replicas-per-node 2", ["gone:1@/rank 5 of 6/"], "run", *options, *WORKER))
    job.wait_for(r"attempt 1: rank \d of 4", 4)
    assert finish([job]) == [0]


@pytest.mark.parametrize(
    ("platform", "fault"),
    [
        ("local", "kill"),
        ("azureml", "preempt"),
        ("slurm", "freeze"),
        ("vertex", "gone"),
        ("azureml --isolate", "partition"),
    ],
)
def test_the_emulator_brings_a_node_back(platform, fault):
    options = ["--min-nodes", 2, "--last-call", "500ms", "--peer-timeout", "2s"]
    job = Process(rehearsal(platform, [f"{fault}:2@/rank 2 of [0-9]+/+5s"], "run", *options, *WORKER))
    job.wait_for(r"rank 1 of 2[\s\S]*rank 2 of 3")
    assert finish([job]) == [0], job.output


def test_a_platform_that_ends_the_job_at_a_kill_does_so_in_the_emulator():
    done = run(rehearsal("azureml", ["kill:2@/rank 2 of 3/"], "run", "--min-nodes", 2, *WORKER))
    assert done.returncode == 137


def test_a_command_that_is_not_musters_fails_with_a_node_that_is_gone():
    done = muster("emulate", "--platform", "local", "--nodes", 2, "--fault", "gone:1@0s", "--", "sleep", 2)
    assert done.returncode == 137


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--min-nodes", "3"], "--min-nodes is 3, but the job has only 2 nodes"),
        (["--spares", "2"], "--spares is 2, but the job has only 2 nodes, and one must train"),
        (["--spares", "1", "--min-nodes", "2"], "with 1 spare among them"),
    ],
)
def test_too_few_nodes_are_refused(options, cause):
    done = emulate("local", "run", *options, "true")
    assert done.returncode == 2
    assert cause in done.stderr


def world_sizes():
    lines = Path("steps").read_text().splitlines() if Path("steps").exists() else []
    return [(int(line.split()[3]), int(line.split()[2])) for line in lines if len(line.split()) == 4]


@pytest.mark.parametrize(
    ("option", "sizes"), [(["--spares", 1], [2, 2]), *as_variants((["--min-nodes", 2], [3, 2, 3]))]
)
def test_a_real_ddp_script_loses_a_node_and_gets_it_back(option, sizes):
    command = ["--last-call", "2s", "--standby", "--", TORCH_PYTHON, RESUMABLE_DDP, ".", 400]
    cluster = Cluster(3, "run", *option, *command, vertex=True, env=ONE_THREAD)
    leader, follower, last = cluster.start_all()
    wait_until(lambda: Path("checkpoint.pt").exists(), "a checkpoint")
    follower.signal(signal.SIGKILL)
    wait_until(lambda: world_sizes()[-1][0] == 1, "a step of the next attempt")
    assert statuses([leader, cluster.start(1), last]) == [0, 0, 0]
    assert [size for _, size in sorted(set(world_sizes()))] == sizes


def test_the_trainer_goes_on_with_the_same_batches(small_data):
    words = ["train", "--data", small_data, "--hidden", 64, "--epochs", 300, "--optimizer", "sgd", "--device", "cpu"]
    succeeded(muster(*words, "--output", "whole"))
    with slow_epochs() as env:
        options = ["--output", "out", "--min-nodes", 2, "--last-call", "1s"]
        leader, follower, last = Cluster(3, *words, *options, vertex=True, env=ONE_THREAD | env).start_all()
        leader.wait_for("epoch 1/")
        follower.signal(signal.SIGTERM)
        leader.wait_for(r"over 2 ranks[\s\S]*resuming from step")
    assert statuses([leader, last]) == [0, 0]
    losses = [json.loads(Path(folder, "metrics.json").read_text())["loss"] for folder in ("whole", "out")]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
