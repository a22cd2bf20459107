"""A worker that is saving is never cut short, and one that is stale never writes."""

import signal
from pathlib import Path

import ledger
import network
import pytest
from harness import MUSTER, TORCH_PYTHON, Cluster, Process, family, run, signal_all, statuses, wait_until

# At the signal it saves until the file `saved` is there.
SLOW_SAVE = """trap 'echo saving; until [ -e saved ]; do sleep 0.01; done; echo whole; exit' {signal}
echo up $MUSTER_ATTEMPT; until [ -e crash-$RANK ]; do sleep 0.01; done; exit 3"""


def start(cluster, node):
    return cluster.start(node, {"NODE": str(node)})


def saving_cluster(nodes, *options, seconds_per_part=0, **settings):
    env = {"SECONDS_PER_PART": str(seconds_per_part)}
    cluster = Cluster(nodes, "run", *options, *ledger.WORKER, env=env, **settings)
    return cluster, [start(cluster, node) for node in range(nodes)]


def check_checkpoint():
    ledger.check_attempts_take_turns()
    ledger.check_nothing_is_set_back()


def test_a_survivor_has_the_whole_grace_to_save_and_the_next_attempt_waits():
    _, replicas = saving_cluster(2, "--max-restarts", 1, seconds_per_part=1)
    replicas[0].wait_for("up 0")
    Path("crash-1").touch()
    replicas[0].wait_for("up 1")
    Path("stop").touch()
    assert statuses(replicas) == [0, 0]
    assert [entry.rank for entry in ledger.entries() if entry.event == "saved"] == [0]
    check_checkpoint()


def test_the_stop_signal_is_sent_after_a_failure_too():
    script = SLOW_SAVE.format(signal="USR1")
    job = Process([MUSTER, "run", "--procs-per-node", 2, "--stop-signal", "USR1", "sh", "-c", script])
    job.wait_for("up 0", 2)
    Path("saved").touch()
    Path("crash-1").touch()
    assert (job.wait(), "[rank 0] whole" in job.output) == (3, True)


def test_a_save_that_outlasts_the_grace_after_a_failure_is_named():
    job = Process(
        [MUSTER, "run", "--procs-per-node", 2, "--grace", "200ms", "sh", "-c", SLOW_SAVE.format(signal="TERM")]
    )
    job.wait_for("up 0", 2)
    Path("crash-1").touch()
    assert job.wait() == 3
    assert "rank 0 has not ended within 200ms (--grace)" in job.output


def test_a_survivor_that_crashes_in_its_save_is_named():
    script = SLOW_SAVE.format(signal="TERM").replace("echo saving", "ulimit -c 0; kill -SEGV $$")
    job = Process([MUSTER, "run", "--procs-per-node", 2, "sh", "-c", script]).wait_for("up 0", 2)
    Path("crash-1").touch()
    assert job.wait() == 3
    assert "rank 0 was killed by SIGSEGV while it was stopping" in job.output


STUCK = """
import os, signal, time, torch.distributed as dist
signal.signal(signal.SIGTERM, lambda *_: None)
dist.init_process_group("gloo")
print("up")
if dist.get_rank() < 2:
    dist.barrier()
"""


def test_a_survivor_that_is_stuck_in_a_collective_does_not_use_up_the_grace():
    # Rank 2 stays in the group and rank 3 has no part in it, so the barrier neither ends nor breaks.
    Path("train.py").write_text(STUCK + "while not os.path.exists('end'): time.sleep(0.01)")
    script = (
        f"[ $RANK = 3 ] || WORLD_SIZE=3 exec {TORCH_PYTHON} train.py; until [ -e crash ]; do sleep 0.01; done; exit 3"
    )
    job = Process([MUSTER, "run", "--procs-per-node", 4, "--grace", "1h", "sh", "-c", script]).wait_for("up", 3)
    Path("crash").touch()
    job.wait_for("killing rank [01], which cannot be saving")
    Path("end").touch()
    assert job.wait() == 3
    assert "killing rank 2" not in job.output


def test_a_replacement_waits_for_its_predecessors_save():
    cluster, replicas = saving_cluster(2, "--peer-timeout", "4s", seconds_per_part=1, vertex=True)
    replicas[1].wait_for("up 0").signal(signal.SIGTERM)
    replicas[1].wait_for("saving")
    replacement = start(cluster, 1).wait_for("up 1")
    Path("stop").touch()
    assert statuses([*replicas, replacement]) == [0, 143, 0]
    assert ledger.saves_cut_short() == []
    check_checkpoint()


@pytest.mark.parametrize("outage", ["node frozen", "muster frozen", "cut off"])
def test_a_node_that_a_spare_has_replaced_never_writes_again(outage):
    hosts = network.switched_hosts(3)
    _, (leader, victim, spare) = saving_cluster(3, "--spares", 1, "--peer-timeout", "3s", hosts=hosts)
    spare.wait_for("is in reserve")
    processes = family(victim.wait_for("up 0").pid)
    frozen = {"node frozen": processes, "muster frozen": processes[:2], "cut off": []}[outage]
    signal_all(frozen, signal.SIGSTOP)
    if outage == "cut off":
        hosts[1].cut_off()
    spare.wait_for("up 1")
    signal_all(reversed(frozen), signal.SIGCONT)
    hosts[1].reconnect()
    victim.wait_for("killed without being asked to save").wait_for("is in reserve")
    Path("stop").touch()
    assert statuses([leader, victim, spare]) == [0, 0, 0]
    assert [entry for entry in ledger.entries() if entry.node == 1 and entry.event == "asked"] == []
    check_checkpoint()


def test_where_no_other_attempt_can_start_a_node_that_is_cut_off_still_saves():
    hosts = network.switched_hosts(2)
    _, replicas = saving_cluster(2, "--peer-timeout", "3s", hosts=hosts)
    for replica in replicas:
        replica.wait_for("up 0")
    hosts[1].cut_off()
    assert statuses(replicas) == [69, 69]
    assert {entry.rank for entry in ledger.entries() if entry.event == "saved"} == {0, 1}


def has_unread_data(port):
    connections = run(["ss", "--tcp", "--no-header", "state", "established", f"sport = :{port}"]).stdout
    return any(line.split()[0] != "0" for line in connections.splitlines())


@pytest.mark.parametrize("resets_connection", [False, True])
def test_the_workers_of_a_killed_leaders_followers_save_before_the_next_attempt(resets_connection):
    cluster, (leader, follower) = saving_cluster(2, "--grace", "5s", seconds_per_part=0.5, vertex=True)
    follower.wait_for("up 0")
    processes = family(leader.pid)
    if resets_connection:
        signal_all(processes, signal.SIGSTOP)
        wait_until(lambda: has_unread_data(cluster.port), "a heartbeat")
    signal_all(processes, signal.SIGKILL)
    leader.wait()
    returned = start(cluster, 0).wait_for("up 1")
    wait_until(lambda: len(ledger.attempts()) > 1, "the second attempt")
    Path("stop").touch()
    assert statuses([returned, follower]) == [0, 0]
    assert [entry.rank for entry in ledger.entries() if entry.event == "saved"] == [1]
    check_checkpoint()


def test_a_node_that_has_thawed_and_joined_again_may_save_as_any_other():
    script = f"[ $RANK = 0 ] && echo up $MUSTER_ATTEMPT && exec sleep 600\n{SLOW_SAVE.format(signal='TERM')}"
    leader, follower = Cluster(2, "run", "--peer-timeout", "2s", "sh", "-c", script, vertex=True).start_all()
    frozen = follower.wait_for("up 0").freeze()
    leader.wait_for("was lost")
    signal_all(frozen, signal.SIGCONT)
    follower.wait_for("up 1")
    leader.signal(signal.SIGTERM)
    follower.wait_for("waiting for the leader")
    Path("saved").touch()
    follower.signal(signal.SIGTERM)
    follower.wait()
    assert "whole" in follower.output
