"""Memory, the loss and /metrics. tests/unit has the rules, and `./dev clients` a real Prometheus."""

import json
import re
import socket
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from harness import IDLE, MUSTER, Process, emulate, free_port, muster, succeeded, wait_until, with_cgroup

DIVERGES = """import muster, sys
for step in range(int(sys.argv[1])):
    muster.log_metrics(step=step, loss=1.0 if step < 10 else float("nan"))
"""


def workers_of(job, key):
    workers = json.loads(succeeded(muster("status", "--json", "--pid", job.pid)))["workers"]
    return workers if all(worker.get(key) is not None for worker in workers) else None


def test_each_ranks_memory_and_cpu_are_in_the_status_the_journal_and_the_page():
    script = "import os, time\nif os.environ['RANK'] == '0': time.sleep(600)\n"
    script += "held = b'x' * (200 << 20); print('up')\nwhile True: pass"
    job = Process([MUSTER, "run", "--procs-per-node", 2, "--log-dir", "logs", "python3", "-c", script]).wait_for("up")
    journal = Path("logs/muster-job.jsonl")
    wait_until(lambda: journal.exists() and '"usage"' in journal.read_text(), "the journal's line")
    wait_until(lambda: (workers_of(job, "cpu_share") or [{}])[0].get("cpu_share") == 0, "rank 0 to rest")
    idle, busy = workers_of(job, "cpu_share")
    assert idle["memory_bytes"] < 100 << 20 < busy["memory_bytes"] < 300 << 20
    assert (0 < busy["cpu_share"] < 1.5, "gpu_share" in busy) == (True, False)
    succeeded(muster("report", "logs", "--output", "page.html"))
    assert re.search(r"rank 0</td>\s*<td class='number'>\d+ MiB", Path("page.html").read_text())


LEAKS = """import os, time
held = []
while True:
    if os.environ["RANK"] == "1":
        held.append(b"x" * (1 << 20))
        with open("/sys/fs/cgroup/memory.current", "r+") as used:
            print((620 + len(held)) << 20, file=used)
    time.sleep(0.05)
"""


def test_a_rank_that_grows_towards_the_limit_is_named():
    cgroup = with_cgroup({"cgroup.controllers": "memory", "memory.max": 1000 << 20, "memory.current": 1})
    job = Process([*cgroup, MUSTER, "run", "--procs-per-node", 2, "python3", "-c", LEAKS]).wait_for("grows steadily")
    assert re.search(r"warning: rank 1 on node 0 .* its limit of 1000 MiB in about", job.output)


@pytest.mark.parametrize("kills_all", [0, 1])
def test_a_container_that_is_killed_whole_at_its_limit_is_told_from_a_lost_node(kills_all):
    port, scraped = free_port(), free_port()
    files = {"memory.max": 1000 << 20, "memory.current": 990 << 20, "memory.oom.group": kills_all}
    start = [MUSTER, "run", "--nodes", 2, "--leader", f"127.0.0.1:{port}", "--prometheus", scraped, "--node-rank"]
    leader = Process([*start, 0, *IDLE])
    follower = Process([*with_cgroup(files), *start, 1, *IDLE]).wait_for("up")
    wait_until(lambda: 'rank="1"' in scrape(scraped), "its readings")
    follower.popen.kill()
    assert (leader.wait(), "ran out of memory" in leader.output) == (69, bool(kills_all))


@pytest.mark.parametrize("steps", [11, 40])
def test_a_loss_that_stays_nan_is_warned_of_once_and_heads_the_page(steps):
    done = emulate("local", "run", "--log-dir", "logs", "python3", "-c", DIVERGES, steps)
    assert done.returncode == 0
    assert done.stderr.count("warning: the metric `loss` is not finite (NaN or infinite) from step 10") == 2
    succeeded(muster("report", "logs", "--output", "page.html"))
    assert "<h1>The job succeeded, but its `loss` is not finite" in Path("page.html").read_text()


@pytest.mark.parametrize("ending", ["", "import time; time.sleep(600)"])
def test_fail_on_nan_ends_the_attempt(ending):
    done = muster("run", "--fail-on-nan", "--max-restarts", 1, "python3", "-c", DIVERGES + ending, 40)
    assert (done.returncode, "attempt 1" in done.stderr, "the training has diverged" in done.stderr) == (1, True, True)


def test_a_loss_that_recovers_is_no_trouble():
    done = muster("run", "--fail-on-nan", "python3", "-c", DIVERGES + "muster.log_metrics(step=12, loss=1)", 12)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_line_that_only_repeats_is_no_progress():
    done = muster("run", "--hang-timeout", "1s", "sh", "-c", "while :; do date '+%T still waiting'; sleep 0.1; done")
    assert done.returncode == 124


def test_slow_imports_are_no_hang():
    for number in range(12):
        Path(f"slow_{number}.py").write_text("import time; time.sleep(0.5)")
    script = "for number in range(12): __import__(f'slow_{number}')"
    succeeded(muster("run", "--hang-timeout", "4s", "python3", "-c", script))


def scrape(port, path="/metrics"):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=60) as answer:
        return answer.read().decode()


def test_prometheus_gets_the_jobs_state_whatever_other_clients_do():
    port = free_port()
    script = 'import muster, sys; muster.log_metrics(7, **{\'a"\\n\\\\b\': 0.5}); print("up"); sys.stdin.read()'
    job = Process([MUSTER, "run", "--prometheus", port, "python3", "-c", script]).wait_for("up")
    rude = [socket.create_connection(("127.0.0.1", port)) for _ in range(100)]
    rude[-1].sendall(b"\xff" * 20000)
    rude[-2].sendall(b"GET /metr")
    wait_until(lambda: "muster_metric{" in scrape(port), "the metric")
    lines = scrape(port).splitlines()
    assert {'muster_phase{phase="running"} 1', "muster_attempt 0", r'muster_metric{name="a\"\n\\b"} 0.5'} <= set(lines)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        scrape(port, "/")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))
    job.popen.stdin.close()
    assert job.wait() == 0
    for client in rude:
        client.close()


@pytest.mark.parametrize(
    ("address", "status"), [("x", 2), ("70000", 2), ("leader.invalid:9090", 78), ("192.0.2.9:9090", 78)]
)
def test_an_address_that_cannot_be_served_is_refused(address, status):
    done = muster("run", "--prometheus", address, "true")
    assert (done.returncode, "--prometheus" in done.stderr) == (status, True)


def test_the_page_of_256_nodes_and_1000_attempts_stays_small():
    lines = [{"event": "job", "schema": 1}] + [{"event": "join", "replica": f"trainer {node}"} for node in range(256)]
    for attempt in range(1000):
        lines += [{"event": "start", "attempt": attempt}, {"event": "progress"}]
        lines += [{"event": "reserve", "replica": f"trainer {node}"} for node in range(240, 256)]
        lines += [{"event": "stop", "failure": {"kind": "hang", "replica": f"trainer {attempt % 240}"}}]
    Path("journal").write_text("".join(json.dumps({**line, "time": time}) + "\n" for time, line in enumerate(lines)))
    succeeded(muster("report", "journal", "--output", "page.html"))
    assert Path("page.html").stat().st_size < 1 << 20
