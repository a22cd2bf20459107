"""Checks and measures Muster's CUDA backend on this machine's GPU. It goes on after a step fails, and then exits 1."""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from gpu_check.runner import Runner, StepFailed
from gpu_check.steps import STEPS


@dataclass
class Result:
    passed: bool
    seconds: float
    finding: str
    figures: dict[str, float | None]

    def line(self, name: str) -> str:
        return f"{'ok' if self.passed else 'FAILED':<8}{name:<15}{self.seconds:>4.0f} s  {self.finding}"


def run_step(name: str, seconds: float, is_rehearsal: bool) -> Result:
    print(f"== {name}, within {seconds:.0f} s", flush=True)
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(Path(folder), seconds, is_rehearsal)
        try:
            passed, finding = True, STEPS[name].run(runner)
        except (StepFailed, OSError, ValueError, subprocess.TimeoutExpired) as error:
            passed, finding = False, str(error)
        finally:
            runner.close()
    return Result(passed, round(time.monotonic() - start, 1), finding, runner.figures)


def seconds_for(waiting: list[str], seconds_left: float) -> float:
    """The first step's part of the time. What earlier steps have not used goes to it and to the later ones."""
    most_shares = 3  # So that one that hangs does not use up a whole run.
    share = STEPS[waiting[0]].share
    return min(most_shares * share, seconds_left * share / sum(STEPS[name].share for name in waiting))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"any of {', '.join(STEPS)}; by default, all")
    parser.add_argument("--json", type=Path, default="figures.json", help="is written after each step")
    parser.add_argument("--seconds", type=float, default=570, help="for all steps together")
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, PyTorch on the CPU, and no speed targets")
    args = parser.parse_args()
    for name in args.steps:
        if name not in STEPS:
            parser.error(f"there is no step {name!r}; expected any of {', '.join(STEPS)}")
    return args


def main() -> int:
    args = parse_arguments()
    names = list(dict.fromkeys(args.steps or STEPS))
    # As an exception, SIGTERM ends the running step's processes too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    deadline = time.monotonic() + args.seconds
    results: dict[str, Result] = {}
    for at, name in enumerate(names):
        results[name] = run_step(name, seconds_for(names[at:], deadline - time.monotonic()), args.rehearse)
        print(results[name].line(name), flush=True)
        steps = {name: asdict(result) for name, result in results.items()}
        args.json.write_text(json.dumps({"schema": 1, "steps": steps}, indent=2) + "\n")

    print("== summary", *(result.line(name) for name, result in results.items()), sep="\n")
    if left_out := [name for name in STEPS if name not in names]:
        print("not run:", *left_out)
    return 0 if all(result.passed for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
