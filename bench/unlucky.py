"""The share of its time that a job of five minutes keeps for training, on a cluster that fails in six ways."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from measure import DEADLINE, ENV, WITH_FRESH_STORE, Bench, CommandFailed, Row, family, free_port

SCRIPT = Path(__file__).resolve().with_name("unlucky_ddp.py")
STEPS = 3000
TRAINING_NODES = 4
SPARES = 4
SECONDS_OF_PATIENCE = 4  # What each launcher is told to wait for a silent rank or node.
SECONDS_UNTIL_STUCK = 90  # Without a new save.


class Result(NamedTuple):
    seconds: float  # Until the last save.
    steps: int
    weights: str


class Cluster:
    """One launcher for each node. Node 0 leads, or hosts the rendezvous."""

    def __init__(self, bench: Bench, launchers: list[list[str]], at_first: int, script_options: Sequence[str]) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=bench.scratch))
        script = [str(SCRIPT), str(self.folder), str(STEPS), *script_options]
        self.commands = [[*launcher, *script] for launcher in launchers]
        self.nodes: list[subprocess.Popen[bytes]] = []
        for _ in range(at_first):
            self.start_node()

    def start_node(self) -> None:
        """Starts the next launcher, if one is left."""
        node = len(self.nodes)
        if node == len(self.commands):
            return
        env = {**ENV, "NODE": str(node), "OMP_NUM_THREADS": "1"}
        with (self.folder / "log").open("ab") as log:
            self.nodes.append(subprocess.Popen(self.commands[node], env=env, stdout=log, stderr=log))

    def read(self, name: str) -> str:
        path = self.folder / name
        return path.read_text() if path.exists() else ""

    def saved_step(self) -> int:
        return int(["0", *self.read("saves").split()][-1])

    def victim(self, rank: int) -> int:
        """The node of that rank or, if that is node 0, of the next."""
        return int(self.read(f"node-of-{rank}")) or int(self.read(f"node-of-{(rank + 1) % TRAINING_NODES}"))

    def plant(self, fault: str, node: int) -> None:
        (self.folder / f"{fault}-{node}").touch()

    def signal_all(self, node: int, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            for pid in family(self.nodes[node].pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

    def close(self) -> None:
        for node, launcher in enumerate(self.nodes):
            if launcher.poll() is None:
                self.signal_all(node, signal.SIGKILL)
                launcher.kill()
            launcher.wait(DEADLINE)


# By the step at which each comes, which is half way between two saves.
FAULTS: dict[int, Callable[[Cluster], None]] = {
    400: lambda cluster: cluster.plant("crash", cluster.victim(1)),
    800: lambda cluster: cluster.plant("hang", cluster.victim(2)),
    1200: lambda cluster: cluster.nodes[cluster.victim(3)].terminate(),
    1600: lambda cluster: cluster.signal_all(cluster.victim(1), signal.SIGSTOP),
    2000: lambda cluster: cluster.plant("ecc", cluster.victim(2)),
    2400: lambda cluster: cluster.plant("ecc", 0),
}
FIRST_STEP_THAT_COSTS_A_NODE = 1200


def train(cluster: Cluster, faults: dict[int, Callable[[Cluster], None]]) -> Result:
    start, to_come = time.monotonic(), dict(faults)
    step, last_save = 0, start
    with contextlib.closing(cluster):
        while step < STEPS or not cluster.read("weights"):
            time.sleep(0.05)
            if cluster.saved_step() > step:
                step, last_save = cluster.saved_step(), time.monotonic()
            if time.monotonic() - last_save > SECONDS_UNTIL_STUCK:
                break
            if to_come and step >= min(to_come):
                time.sleep(1)
                to_come.pop(min(to_come))(cluster)
                if step >= FIRST_STEP_THAT_COSTS_A_NODE:
                    cluster.start_node()
        return Result(last_save - start, step, cluster.read("weights"))


def under_muster(bench: Bench, spares: int) -> Cluster:
    place = ["--nodes", str(TRAINING_NODES + spares), "--leader", f"127.0.0.1:{free_port()}"]
    patience = ["--hang-timeout", f"{SECONDS_OF_PATIENCE}s", "--peer-timeout", f"{SECONDS_OF_PATIENCE}s"]
    options = ["--spares", str(spares), "--max-restarts", "3", "--standby", *patience] if spares else []
    launchers = [
        [bench.muster, "run", *place, "--node-rank", str(node), *options, "--", bench.python]
        for node in range(TRAINING_NODES + spares)
    ]
    return Cluster(bench, launchers, len(launchers), [])


def under_elastic_launcher(bench: Bench, launcher: list[str]) -> Cluster:
    """For torchrun and its like, which see no hang in an unchanged script, so the script's own timeout ends those."""
    meeting = ["--rdzv-backend", "c10d", "--rdzv-endpoint", f"127.0.0.1:{free_port()}", "--local-addr", "127.0.0.1"]
    options = ["--nnodes", str(TRAINING_NODES), "--max-restarts", "100", "--monitor-interval", "0.1", *meeting]
    settings = f"last_call_timeout=1,keep_alive_interval=1,keep_alive_max_attempt={SECONDS_OF_PATIENCE}"
    start = [*WITH_FRESH_STORE, *launcher, *options]
    launchers = [[*start, "--rdzv-conf", f"{settings},is_host={node == 0}"] for node in range(TRAINING_NODES + SPARES)]
    # Spares that waited from the start would race the others for their places at every restart, and restart them
    # again and again. So each is started only when it is needed.
    return Cluster(bench, launchers, TRAINING_NODES, [str(SECONDS_OF_PATIENCE)])


def goodput(bench: Bench) -> Iterator[Row]:
    """A job that gets stuck is measured up to its last save."""
    undisturbed = train(under_muster(bench, spares=0), {})
    if not undisturbed.weights:
        raise CommandFailed("the undisturbed job did not finish")
    yield Row("goodput: the job without faults", undisturbed.seconds, "s")
    clusters: dict[str, Callable[[], Cluster]] = {
        "muster": lambda: under_muster(bench, SPARES),
        "torchrun": lambda: under_elastic_launcher(bench, [bench.python, "-m", "torch.distributed.run"]),
    }
    if bench.ft_launcher:
        ft_launcher = [bench.ft_launcher, "--ignore-missing-fault-tol-cfg", "--ft-enable-nic-monitor", "false"]
        ft_launcher += ["--workers-stop-timeout", str(SECONDS_OF_PATIENCE)]
        clusters["ft_launcher"] = lambda: under_elastic_launcher(bench, ft_launcher)
    for name, start in clusters.items():
        result = train(start(), FAULTS)
        is_ours = name == "muster"
        share = 100 * undisturbed.seconds * result.steps / STEPS / result.seconds
        yield Row(f"  {name}: its time, to step {result.steps} of {STEPS}", result.seconds, "s")
        yield Row(f"  {name}: goodput until then", share, "%", at_least=90 if is_ours else None)
        yield Row(f"  {name}: has the same weights", result.weights == undisturbed.weights, at_least=is_ours or None)
