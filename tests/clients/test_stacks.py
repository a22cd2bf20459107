"""Stacks from every Python that Muster knows, against what that Python says itself."""

import json
from pathlib import Path

import pytest
from harness import CACHE, MUSTER, Process, muster, results, succeeded

# It has a second thread, a call from C, a generator, wide letters, and lines far apart and out of order.
PROGRAM = f"""
import json, sys, threading, time
def größe():
    yield (
        time.sleep
        (600))
def 訓練(_):
    {"x = 1; " * 200}
    {chr(10) * 300}
    for step in range(2):
        if step:
            return next(größe())
def tell():
    while sys._current_frames()[main].f_code.co_name != "größe":
        time.sleep(0.01)
    time.sleep(0.2)
    frame, stack = sys._current_frames()[main], []
    while frame:
        stack.append({{"file": frame.f_code.co_filename, "line": frame.f_lineno, "function": frame.f_code.co_name}})
        frame = frame.f_back
    print("RESULT", json.dumps({{"stack": stack}}))
    time.sleep(600)
main = threading.get_ident()
threading.Thread(target=tell).start()
sorted([1], key=訓練)
"""


@pytest.mark.parametrize(
    "python", [*(CACHE / f"python-3.{minor}/bin/python" for minor in range(8, 15)), "/usr/bin/python3"]
)
def test_the_stack_is_the_one_that_python_has(python):
    Path("train_🚂.py").write_text(PROGRAM)
    job = Process([MUSTER, "run", "--no-python-hook", "--", python, "train_🚂.py"], {"PYTHONUTF8": "1"}).wait_for(
        "RESULT"
    )
    [worker] = json.loads(succeeded(muster("status", "--json", "--stacks", "--pid", job.pid)))["workers"]
    assert worker["stack"] == results(job.output)[0]["stack"]
