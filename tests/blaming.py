"""Runs programs/goes_wrong.py, and checks that rank 1 and its line are blamed."""

import json
import re
from pathlib import Path

from harness import CACHE, OFFLINE, ROOT, emulation, run

GOES_WRONG = ROOT / "tests/programs/goes_wrong.py"
WITH_TORCH = {"PATH": f"{CACHE}/torch/bin:/usr/bin:/bin:/usr/sbin"}
STATUSES = {
    **dict.fromkeys(["sleep", "loader", "gil", "stopped", "other-collective", "chatty"], 124),
    **{"crash": 139, "stall": 1, "raise": 1},
}


def marked_line(program, mode):
    [number] = [
        number
        for number, line in enumerate(Path(program).read_text().splitlines(), 1)
        if mode in line.partition("  # ")[2].split(", ")
    ]
    return number


def failure():
    return json.loads(Path("logs/muster-failure-trainer-0.json").read_text())


def assert_rank_1_is_blamed(mode, nodes, launcher=("python",)):
    options = ["--hang-timeout", "4s", "--progress", r"^step (\d+)"] if STATUSES[mode] == 124 else []
    # A launcher takes some time to start, and says nothing that counts as progress.
    if options and "torchrun" in launcher:
        options[1] = "12s"
    words = emulation("azureml", "run", *options, "--", *launcher, GOES_WRONG, mode, nodes=nodes)
    done = run([*OFFLINE, *words], WITH_TORCH)
    line = marked_line(GOES_WRONG, mode)
    report = failure()
    assert (done.returncode, report["rank"]) == (STATUSES[mode], 1), done.stderr
    assert (report["location"]["file"], report["location"]["line"]) == (str(GOES_WRONG), line), done.stderr
    assert len(re.findall(r"muster: error: the job (hung|failed with status \d+): rank 1 ", done.stderr)) == nodes
    needed = "row 12 is torn" if mode == "raise" else f"goes_wrong.py:{line} in"
    assert needed in done.stderr[done.stderr.index("muster: error: ") :]
    return report
