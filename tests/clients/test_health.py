"""Hangs of real PyTorch and MPI jobs under the default settings, and a real Prometheus."""

import json
import re
import shutil
import urllib.request
from pathlib import Path

import pytest
from harness import CACHE, MUSTER, OFFLINE, Process, free_port, run, succeeded, wait_until

JOINS = "import os, threading, time, torch, torch.distributed as dist\ndist.init_process_group('gloo')\n"
JOINS += "dist.all_reduce(torch.ones(1)); dist.barrier(); print('joined'); rank = dist.get_rank()\n"


def on_two_ranks(script, *options, environment="torch"):
    Path("train.py").write_text(script)
    command = [MUSTER, "run", "--procs-per-node", 2, *options, "--", CACHE / environment / "bin/python", "train.py"]
    return run([*OFFLINE, *command])


@pytest.mark.parametrize("environment", ["torch-2.8", "newest"])
def test_a_silent_loop_is_no_hang(environment):
    loop = "for _ in range(100): dist.all_reduce(torch.ones(1)); time.sleep(0.2)\ndist.destroy_process_group()"
    succeeded(on_two_ranks(JOINS + loop, "--hang-timeout", "12s", environment=environment))


@pytest.mark.parametrize("environment", ["torch-2.8", "newest"])
def test_an_asynchronous_collective_is_counted(environment):
    script = "if rank == 1: time.sleep(600)\npending = dist.all_reduce(torch.ones(1), async_op=True)\npending.wait()"
    done = on_two_ranks(JOINS + script, "--hang-timeout", "12s", environment=environment)
    assert re.search(r"the job hung: rank 1 .*\n  Rank 0 waits for it in all-reduce 3", done.stderr)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (
            "try:\n if rank == 1: raise ValueError('shard 17')\n dist.all_reduce(torch.ones(1))\n"
            "finally: dist.barrier()",
            r"rank 1 .*while it handles ValueError: shard 17",
        ),
        (
            "dist.all_reduce(torch.ones(1)) if rank else dist.barrier()",
            r"different collectives: all-reduce of \[1\] on rank 1, barrier on rank 0",
        ),
        (
            "from torch.utils.file_baton import FileBaton; open('held', 'a'); FileBaton('held').wait()",
            r"A lock file keeps ranks 0-1 waiting \(file_baton.py",
        ),
        (
            "def upload(): time.sleep(600)\nif rank == 0: threading.Thread(target=upload).start()\n"
            "dist.destroy_process_group()",
            r"rank 0 .*has ended its script, but Python waits for its threads; .* at train.py:4 in upload",
        ),
    ],
    ids=["finally", "mismatch", "lock", "thread"],
)
def test_the_report_says_what_holds_the_job_up(script, words):
    done = on_two_ranks(JOINS + script, "--hang-timeout", "12s")
    assert (done.returncode, bool(re.search(words, done.stderr))) == (124, True), done.stderr


def test_by_default_a_rank_that_has_raised_does_not_hold_an_mpi_job_for_ever():
    script = (
        "from mpi4py import MPI\nif MPI.COMM_WORLD.rank == 0: raise ValueError('shard 17')\nMPI.COMM_WORLD.barrier()"
    )
    done = on_two_ranks(script, "--framework", "mpi", environment="frameworks")
    assert done.returncode == 124
    assert re.search(r"rank 0 .*has raised ValueError: shard 17; the ranks have been deadlocked for 2m", done.stderr)


def test_a_copied_interpreter_has_a_stack():
    succeeded(run([CACHE / "python-3.9/bin/python", "-m", "venv", "--without-pip", "--copies", "copies"]))
    done = run([MUSTER, "run", "--hang-timeout", "2s", "copies/bin/python", "-c", "import time; time.sleep(600)"])
    assert "<string>:1" in done.stderr


def test_a_real_prometheus_scrapes_the_job():
    port, servers_port = free_port(), free_port()
    name = 'val/"loss" é\n\\'
    script = (
        f"import muster, time; muster.log_metrics(7, **{{{name!r}: 0.5}}, b=float('inf')); print('up'); time.sleep(600)"
    )
    Process([MUSTER, "run", "--prometheus", port, "--procs-per-node", 2, "python3", "-c", script]).wait_for("up")
    job = {"job_name": "muster", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    options = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{servers_port}",
    ]
    Process([shutil.which("prometheus"), *options]).wait_for("Server is ready")

    def query(text):
        with urllib.request.urlopen(f"http://127.0.0.1:{servers_port}/api/v1/query?query={text}", timeout=60) as answer:
            return json.load(answer)["data"]["result"]

    wait_until(lambda: len(query("muster_rank_cpu_share")) == 2, "both ranks' figures")
    assert {one["metric"]["name"]: one["value"][1] for one in query("muster_metric")} == {name: "0.5", "b": "+Inf"}
    assert 0 < float(query("muster_goodput_ratio")[0]["value"][1]) <= 1
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=60) as answer:
        succeeded(run(["promtool", "check", "metrics"], input=answer.read().decode()))
