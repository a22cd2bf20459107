"""Jobs whose nodes freeze or are cut off just while they restart, or hand a place over to another node."""

import collections
import contextlib
import random
import signal
import time
from pathlib import Path
from typing import NamedTuple

import ledger
import network
import pytest
from harness import Cluster, family, signal_all, statuses, wait_until

JOBS = 300
PEER_TIMEOUT = 2
KINDS = {
    "restarts only": [],
    "replicas return": [],
    "a spare": ["--spares", 1],
    "shrinks": ["--min-nodes", 1],
    "shrinks and replicas return": ["--min-nodes", 2],
}
UPHEAVALS = ["worker crashes", "preempted", "killed", "none"]
OUTAGES = ["node frozen", "muster frozen", "cut off"]


class Harm(NamedTuple):
    """A time in which a node was out of action."""

    node: int
    start: float
    end: float

    def explains(self, last_entry):
        """A worker dies with its node, and is fenced if that loses touch with the leader."""
        return self.node in (0, last_entry.node) and self.start - 2 <= last_entry.time <= self.end + 1


class Job:
    def __init__(self, chance, kind):
        self.chance = chance
        self.nodes = chance.randint(3, 4)
        self.hosts = network.switched_hosts(self.nodes)
        options = ["--peer-timeout", f"{PEER_TIMEOUT}s", "--join-timeout", "10s", "--last-call", "500ms"]
        options += ["--max-restarts", 3, "--log-level", chance.choice(["info", "debug"]), *KINDS[kind]]
        env = {"SECONDS_PER_PART": chance.choice(["0", "0.2", "1"])}
        self.cluster = Cluster(
            self.nodes, "run", *options, *ledger.WORKER, vertex="return" in kind, env=env, hosts=self.hosts
        )
        self.replaces_nodes = kind != "restarts only"
        self.replicas = []
        self.current = {}
        self.harms = []
        for node in range(self.nodes):
            self.start(node)

    def start(self, node):
        self.current[node] = self.cluster.start(node, {"NODE": str(node)})
        self.replicas.append(self.current[node])

    def upheave(self, upheaval, node):
        if upheaval == "worker crashes":
            Path(f"crash-{node}").touch()
        elif upheaval == "preempted":
            self.current[node].signal(signal.SIGTERM)
        elif upheaval == "killed":
            self.current[node].signal(signal.SIGKILL)
            self.harms.append(Harm(node, time.time(), time.time()))

    def replace(self, node):
        """A follower's replacement comes even while its predecessor saves. The leader's needs the port."""
        if node == 0 and not self.cluster.vertex:
            return
        if node == 0:
            self.current[node].wait()
        self.start(node)

    @contextlib.contextmanager
    def outage(self, outage, node):
        start = time.time()
        replica = self.current[node]
        frozen = family(replica.pid) if replica.popen.poll() is None else []
        frozen = {"node frozen": frozen, "muster frozen": frozen[:2], "cut off": []}[outage]
        signal_all(frozen, signal.SIGSTOP)
        if outage == "cut off":
            self.hosts[node].cut_off()
        yield
        self.hosts[node].reconnect()
        # The workers come first, which gives a stale one its best chance.
        signal_all(reversed(frozen), signal.SIGCONT)
        self.harms.append(Harm(node, start, time.time()))

    def pause(self, longest):
        time.sleep(self.chance.uniform(0, longest))  # The random moment.


@pytest.mark.parametrize("seed", range(JOBS))
def test_a_checkpoint_is_never_torn_or_set_back(seed, record_property):
    chance = random.Random(seed)
    tally = collections.Counter()
    with network.loopback_only():
        job = Job(chance, kind=chance.choice(list(KINDS)))
        wait_until(Path("ledger").exists, "a worker")
        for _ in range(chance.randint(1, 2)):
            upheaval, node = chance.choice(UPHEAVALS), chance.randrange(job.nodes)
            outage = chance.choice(OUTAGES)
            tally.update([upheaval, outage])
            job.pause(1)
            job.upheave(upheaval, node)
            job.pause(0.5)
            if upheaval in ("preempted", "killed") and job.replaces_nodes:
                job.replace(node)
            job.pause(1)
            with job.outage(outage, chance.randrange(job.nodes)):
                job.pause(3 * PEER_TIMEOUT)
        job.pause(3)
        Path("stop").touch()
        tally[f"leader's status {job.current[0].wait()}"] += 1
        statuses(job.replicas)

    ledger.check_attempts_take_turns()
    ledger.check_nothing_is_set_back()
    for entry in ledger.saves_cut_short():
        assert any(harm.explains(entry) for harm in job.harms), f"a save was cut short after {entry}: {job.harms}"
    tally["attempts"] = len(ledger.attempts())
    tally["whole saves"] = sum(entry.event == "saved" for entry in ledger.entries())
    tally["saves that died with their node or were fenced"] = len(ledger.saves_cut_short())
    record_property("tally", dict(tally))
