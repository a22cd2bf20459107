"""Under --standby, a worker whose attempt is over skips Python's clean-up, unless that might save something."""

import signal
from pathlib import Path

import pytest
from harness import MUSTER, Process, muster

# Only the clean-up frees the cycle, and so calls the generator's `finally`.
WITNESS = """
import os, signal, sys, time
def witness(write=os.write):
    try:
        yield
    finally:
        write(1, b"cleaned up\\n")
cycle = [witness()]
cycle.append(cycle)
next(cycle[0])
"""
SAVE = "def save(*_, write=os.write, file=os.open, flags=os.O_WRONLY | os.O_CREAT): write(file('saved', flags), b'all')"


def run_script(script, *options):
    return muster("run", "--max-restarts", 1, *options, "--", "python3", "-c", f"{WITNESS}\n{SAVE}\n{script}")


@pytest.mark.parametrize(
    ("options", "ending", "status", "cleans_up"),
    [(["--standby"], "1 / 0", 1, False), (["--standby"], "pass", 0, True), ([], "1 / 0", 1, True)],
)
def test_only_a_failed_worker_under_standby_skips_the_clean_up(options, ending, status, cleans_up):
    done = run_script(f"print('last words', end=''); {ending}", *options)
    assert (done.returncode, "cleaned up" in done.stdout) == (status, cleans_up)
    assert "last words" in done.stdout


def test_a_second_handle_on_stdout_is_flushed():
    done = run_script("out = os.fdopen(os.dup(1), 'w'); print('result', file=out); 1 / 0", "--standby")
    assert done.stdout.count("result") == 2


def test_a_stopped_worker_skips_it_and_keeps_its_status():
    script = (
        f"{WITNESS}\nsignal.signal(signal.SIGTERM, lambda *_: sys.exit(7)); print('up', flush=True); time.sleep(600)"
    )
    job = Process([MUSTER, "run", "--max-restarts", 1, "--standby", "--log-level", "debug", "python3", "-c", script])
    job.wait_for("up\n").signal(signal.SIGTERM)
    assert job.wait() == 143
    assert "rank 0 exited with status 7" in job.output
    assert "cleaned up" not in job.output


@pytest.mark.parametrize(
    "script",
    [
        "file = open('saved', 'w'); file.write('all')",
        "class Trainer: __del__ = save\ncycle.append(Trainer())",
        "import io\nclass Upload(io.RawIOBase): close = save\ncycle.append(Upload())",
        "import atexit; atexit.register(save)",
        "import threading; threading.Timer(0.2, save).start()",
        "import subprocess as s; up = s.Popen('cat > saved', shell=True, stdin=s.PIPE); up.stdin.write(b'all')",
    ],
)
def test_what_python_would_save_at_its_exit_is_saved(script):
    assert run_script(f"{script}\n1 / 0", "--standby").returncode == 1
    assert Path("saved").read_text() == "all"
