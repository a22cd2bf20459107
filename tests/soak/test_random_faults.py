"""Jobs of real replicas, each with faults drawn at random."""

import collections
import contextlib
import os
import random
import re
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import network
import pytest
from harness import DEADLINE, MUSTER, environment, family, free_port, live_processes, wait_until
from relay import Relay

JOBS = 300

# After each hundred lines it notes how many it has written.
WORKER = """echo up > up-$MUSTER_RANK
[ -e tee-$MUSTER_RANK ] && exec > >(tee /dev/null)
for last in $(seq 100 100 3000); do
  seq -f "$MUSTER_ATTEMPT %060g" $((last - 99)) $last
  echo $last >> written-$MUSTER_RANK-$MUSTER_ATTEMPT
  echo "{\\"loss\\": $last}" 2> /dev/null >> $MUSTER_METRICS
  [ -e fail-$MUSTER_RANK -a $MUSTER_ATTEMPT = 0 ] && exit 3
  sleep 0.01
done"""

AT_THE_START = ["full disk", "reader leaves", "slow reader", "tee", "stalled log folder"]
HARMLESS = ["reset", "close", "silent", "scratch removed"]
HARMFUL = ["worker fails", "SIGTERM", "init killed", "supervisor killed", "frozen"]


class Replica:
    def __init__(self, index, words, faults):
        self.index, self.faults = index, faults
        self.stdout = b""
        self.is_harmed = False
        if "tee" in faults:
            Path(f"tee-{index}").touch()
        if "stalled log folder" in faults:
            os.mkfifo(f"logs/muster-failure-trainer-{index}.json")
        with open("/dev/full", "wb") as full, open(f"stderr-{index}", "wb") as stderr:
            self.popen = subprocess.Popen(
                [MUSTER, "run", "--node-rank", str(index), *map(str, words), "--", "bash", "-c", WORKER],
                env=environment(),
                stdin=subprocess.DEVNULL,
                stdout=full if "full disk" in faults else subprocess.PIPE,
                stderr=stderr,
                bufsize=0,
            )
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        if self.popen.stdout is None:
            return
        with self.popen.stdout as pipe:
            while "reader leaves" not in self.faults and (data := pipe.read(8000)):
                self.stdout += data
                if "slow reader" in self.faults:
                    time.sleep(0.05)  # The slowness under test.

    def suffer(self, fault, relay):
        with contextlib.suppress(ProcessLookupError, FileNotFoundError, IndexError):
            if fault in ("reset", "close", "silent"):
                relay.cut(fault)
            elif fault == "scratch removed":
                for folder in Path(os.environ["TMPDIR"]).iterdir():
                    shutil.rmtree(folder, ignore_errors=True)
            elif fault == "worker fails":
                Path(f"fail-{self.index}").touch()
            elif self.popen.poll() is None:
                self.is_harmed = True
                self.signal(fault)

    def signal(self, fault):
        if fault == "SIGTERM":
            self.popen.terminate()
        elif fault == "frozen":
            self.popen.send_signal(signal.SIGTSTP)
            threading.Timer(5, self.popen.send_signal, [signal.SIGCONT]).start()
        else:
            os.kill(family(self.popen.pid)[fault == "supervisor killed"], signal.SIGKILL)

    def check_output(self):
        """Returns the number of lines that were reported lost."""
        self.reader.join(DEADLINE)
        stderr = Path(f"stderr-{self.index}").read_text()
        if "was killed" in stderr.rstrip().rpartition("\n")[2] and self.is_harmed:
            return 0  # Its last line says that it could not finish.
        lost = sum(map(int, re.findall(r"up to (\d+) lines? of output", stderr)))
        missing = 0
        for file in Path().glob(f"written-{self.index}-*"):
            numbers = [int(n) for n in re.findall(rf"\] {file.name[-1]} (\d{{60}})\n".encode(), self.stdout)]
            assert numbers == list(range(1, len(numbers) + 1))
            missing += max(0, int(["0", *file.read_text().split()][-1]) - len(numbers))
        assert missing <= lost, f"trainer {self.index} lost {missing} lines, and told of {lost}"
        return lost


def run_job(seed, tally):
    chance = random.Random(seed)
    nodes, port = chance.randint(2, 4), free_port()
    faults = [
        (chance.choice(AT_THE_START + HARMLESS + HARMFUL), chance.randrange(nodes)) for _ in range(chance.randint(1, 4))
    ]
    words = ["--nodes", nodes, "--peer-timeout", "3s", "--log-dir", "logs", "--max-restarts", chance.randint(0, 1)]
    words += ["--log-level", chance.choice(["info", "debug"])]
    Path("logs").mkdir()
    Path("faults").write_text(f"seed {seed}: {nodes} nodes, {faults}")
    with contextlib.ExitStack() as stack:
        relays = [stack.enter_context(Relay(port)) for _ in range(nodes)]
        leaders = [f"127.0.0.1:{port}", *(relay.address for relay in relays[1:])]
        replicas = [
            Replica(index, [*words, "--leader", leaders[index]], {fault for fault, at in faults if at == index})
            for index in range(nodes)
        ]
        wait_until(lambda: len(list(Path().glob("up-*"))) == nodes, "the workers")
        for fault, index in faults:
            tally[fault] += 1
            if fault not in AT_THE_START:
                time.sleep(chance.uniform(0, 0.3))  # The random moment.
                replicas[index].suffer(fault, relays[index or 1])
        for replica in replicas:
            replica.popen.wait(DEADLINE)
    wait_until(lambda: not live_processes(), "the last process's end")

    statuses = {replica.popen.returncode for replica in replicas if not replica.is_harmed}
    assert len(statuses) <= 1, f"the replicas disagree: {statuses}"
    if not any(fault in HARMFUL for fault, _ in faults):
        assert statuses == {74 if any(fault == "full disk" for fault, _ in faults) else 0}
    tally[f"status {statuses.pop() if statuses else 'of no survivor'}"] += 1
    tally["lines reported lost"] += sum(replica.check_output() for replica in replicas)


@pytest.mark.parametrize("seed", range(JOBS))
def test_jobs_with_random_faults(seed, record_property):
    tally = collections.Counter()
    try:
        with network.loopback_only():
            run_job(seed, tally)
    finally:
        for file in [Path("faults"), *sorted(Path().glob("stderr-*"))]:
            print(f"--- {file}\n{file.read_text()}")
    record_property("tally", dict(tally))
