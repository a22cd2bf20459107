"""What watching a job costs, and how soon it answers."""

import os
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from measure import DEADLINE, ENV, Bench, CommandFailed, Row, free_port, interleave, median_ratio, seconds_of

# Its steps are tiny and mostly Python, so that any cost of being watched would show.
STEPS = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
start = time.perf_counter()
for _ in range(1000):
    model(torch.ones(32, 64)).sum().backward()
print("seconds", time.perf_counter() - start, flush=True)  # Gloo sometimes aborts the exit.
dist.destroy_process_group()
"""


def training_seconds(commands: list[list[str]]) -> float:
    started = [
        subprocess.Popen(command, env=ENV, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        for command in commands
    ]
    output = "".join(process.communicate(timeout=DEADLINE)[0] for process in started)
    seconds = re.findall(r"seconds (\d\S+)", output)
    if not seconds:
        raise CommandFailed(f"the loop did not finish:\n{output}")
    return max(map(float, seconds))


def watched(bench: Bench) -> Iterator[Row]:
    script = [bench.python, "-c", STEPS]

    def by_hand() -> float:
        world = ["env", "WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1", f"MASTER_PORT={free_port()}", "OMP_NUM_THREADS=1"]
        return training_seconds([[*world, "GLOO_SOCKET_IFNAME=lo", f"RANK={rank}", *script] for rank in (0, 1)])

    seconds = interleave(
        3 * bench.rounds,
        {
            "muster": lambda: training_seconds([[bench.muster, "run", "--procs-per-node", "2", "--", *script]]),
            "by hand": by_hand,
        },
    )
    ratio = median_ratio(seconds["muster"], seconds["by hand"])
    yield Row("a DDP loop's time: under muster / with no launcher", ratio, at_most=1.02)


def hang_report(bench: Bench) -> Iterator[Row]:
    timeout = 10
    # Rank 100 sleeps on another line than the rest.
    script = (
        "import os, time\nprint('last', time.time())\n"
        "if os.environ['RANK'] == '100':\n    time.sleep(600)\ntime.sleep(600)"
    )
    emulator = [bench.muster, "emulate", "--platform", "local", "--nodes", "256", "--"]
    command = [*emulator, "muster", "run", "--hang-timeout", f"{timeout}s", "--", sys.executable, "-c", script]

    def once() -> tuple[float, int]:
        done = subprocess.run(command, env=ENV, text=True, capture_output=True, check=False, timeout=DEADLINE)
        ended = time.time()
        leaders = "".join(re.findall(r"^\[trainer-0\] (.*\n)", done.stderr, re.MULTILINE))
        report = leaders[leaders.index("muster: error: the job hung: rank 100 ") :]
        return ended - timeout - max(map(float, re.findall(r"last (\S+)", done.stdout))), report.count("\n")

    runs = [once() for _ in range(bench.rounds)]
    delay = statistics.median(seconds for seconds, _ in runs)
    yield Row("256 replicas: from the hang's timeout until all have exited", delay, "s", at_most=5)
    yield Row("  lines in the report", max(lines for _, lines in runs), at_most=24)


def status(bench: Bench) -> Iterator[Row]:
    place = ["--nodes", "3", "--leader", f"127.0.0.1:{free_port()}"]
    script = [sys.executable, "-c", "import time; print(); time.sleep(600)"]
    replicas = [
        subprocess.Popen(
            [bench.muster, "run", *place, "--node-rank", str(node), "--", *script],
            env=ENV,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        for node in range(3)
    ]
    ask = [bench.muster, "status", "--stacks", "--pid", str(replicas[1].pid)]
    try:
        for replica in replicas:
            assert replica.stdout is not None
            replica.stdout.readline()
        healthy = statistics.median(seconds_of(ask) for _ in range(3 * bench.rounds))
        os.kill(replicas[2].pid, signal.SIGTSTP)
        frozen = statistics.median(seconds_of(ask) for _ in range(3))
    finally:
        for replica in replicas:
            replica.send_signal(signal.SIGCONT)
            replica.terminate()
        for replica in replicas:
            replica.communicate(timeout=DEADLINE)
    yield Row("status --stacks of three nodes", 1000 * healthy, "ms")
    yield Row("  with one of them frozen", 1000 * frozen, "ms", at_most=2000)
