"""A real Dask job: the one framework with services, a readiness probe and a driver."""

import os
import re
import signal
from pathlib import Path

from harness import CACHE, OFFLINE, ROOT, Process, emulation, family, live_processes, results, run, succeeded

PYTHON = CACHE / "dask/bin/python"


def dask_job(*words):
    return [*OFFLINE, *emulation("vertex", "run", "--framework", "dask", PYTHON, *words)]


def test_the_driver_finds_a_worker_on_every_node():
    output = succeeded(run(dask_job(ROOT / "examples/dask/driver.py")))
    assert (results(output), live_processes()) == ([{"world_size": 2, "ok": True}], [])


def test_workers_import_the_modules_beside_the_drivers_script():
    Path("src").mkdir()
    Path("src/doubling.py").write_text("def double(x): return 2 * x\n")
    Path("src/driver.py").write_text(
        "import distributed, doubling\nprint('got', distributed.Client().submit(doubling.double, 21).result())\n"
    )
    assert "got 42" in succeeded(run(dask_job("src/driver.py")))


def test_it_ends_with_the_drivers_status():
    done = run(dask_job("-c", "from distributed import Client; Client(); exit(5)"))
    assert (done.returncode, live_processes()) == (5, [])


def test_a_killed_scheduler_is_the_cause():
    job = Process(dask_job("-c", "import time; print('driving'); time.sleep(600)")).wait_for("driving")
    [scheduler] = [pid for pid in family(job.pid) if b"\0scheduler\0" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    os.kill(scheduler, signal.SIGKILL)
    assert job.wait() == 137
    assert re.search("the job failed .* dask scheduler on node 0", job.output)
