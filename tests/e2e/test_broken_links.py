"""A replica's connection to the leader breaks, while both live on."""

import os
import signal
from pathlib import Path

import pytest
from harness import Cluster, family, statuses, wait_until
from relay import Relay

SCRIPT = "echo up $MUSTER_ATTEMPT; until [ -e go ]; do sleep 0.01; done; touch ended-$RANK; exit $((RANK * STATUS))"


@pytest.fixture
def start():
    """Returns two running replicas, and the relay between them."""
    cluster = Cluster(2, "run", "--", "sh", "-c", SCRIPT)
    with Relay(cluster.port) as relay:

        def start(status=0, peer_timeout="1h"):
            env = {"STATUS": str(status), "MUSTER_OPT_PEER_TIMEOUT": peer_timeout}
            replicas = [cluster.start(0, env), cluster.start(1, {**env, "MUSTER_OPT_LEADER": relay.address})]
            return [replica.wait_for("up 0") for replica in replicas], relay

        yield start


@pytest.mark.parametrize(("how", "peer_timeout"), [("reset", "1h"), ("close", "1h"), ("silent", "3s")])
def test_the_replica_joins_again_and_its_workers_never_notice(start, how, peer_timeout):
    replicas, relay = start(peer_timeout=peer_timeout)
    for count in (1, 2):
        relay.cut(how)
        replicas[1].wait_for("has been made again", count)
    Path("go").touch()
    assert statuses(replicas) == [0, 0]
    assert [replica.output.count("up ") for replica in replicas] == [1, 1]


@pytest.mark.parametrize("status", [0, 3])
def test_a_result_from_during_an_outage_arrives_after_it(start, status):
    replicas, relay = start(status)
    with relay.outage():
        Path("go").touch()
        wait_until(lambda: len(family(replicas[1].pid)) == 2, "the worker's end")
    assert statuses(replicas) == [status, status]


def test_an_outage_beyond_the_peer_timeout_is_a_loss(start):
    replicas, relay = start(peer_timeout="1s")
    with relay.outage():
        assert statuses(replicas) == [69, 69]
    assert "trainer 1 on " in replicas[0].report()
    assert "cannot reach the leader" in replicas[1].report()


@pytest.mark.parametrize("victim", [0, 1])
def test_a_death_during_an_outage_is_known_at_once(start, victim):
    replicas, relay = start()
    init, supervisor = family(replicas[victim].pid)[:2]
    replicas[victim].freeze()
    relay.cut("reset")
    for pid in (supervisor, init):
        os.kill(pid, signal.SIGKILL)
    assert replicas[1 - victim].wait() == 69
    assert f"trainer {victim} " in replicas[1 - victim].report()
