"""Checks and measures Muster's CUDA backend on this machine's GPU. It goes on after a step fails, and then exits 1."""

import argparse
import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gpu_check.runner import Runner, StepFailed
from gpu_check.steps import STEPS


def run_step(name: str) -> tuple[bool, str]:
    """Whether it passed, and its line of the summary."""
    step = STEPS[name]
    print(f"== {name}, within {step.seconds} s", flush=True)
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Runner(Path(folder), step.seconds)) as runner:
        try:
            passed, finding = True, step.run(runner)
        except (StepFailed, OSError, ValueError, subprocess.TimeoutExpired) as error:
            passed, finding = False, str(error)
    line = f"{'ok' if passed else 'FAILED':<8}{name:<15}{time.monotonic() - start:>4.0f} s  {finding}"
    print(line, flush=True)
    return passed, line


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"any of {', '.join(STEPS)}; by default, all")
    names = parser.parse_args().steps or list(STEPS)
    for name in names:
        if name not in STEPS:
            parser.error(f"there is no step {name!r}; expected any of {', '.join(STEPS)}")
    # As an exception, SIGTERM ends the running step's processes too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    outcomes = [run_step(name) for name in names]
    print("== summary", *(line for _, line in outcomes), sep="\n")
    if left_out := [name for name in STEPS if name not in names]:
        print("not run:", *left_out)
    return 0 if all(passed for passed, _ in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
