"""Reads what the workers of programs/saves_in_place.py have done to their checkpoint."""

import itertools
from pathlib import Path
from typing import NamedTuple

from harness import ROOT

WORKER = ["python3", ROOT / "tests/programs/saves_in_place.py"]


class Entry(NamedTuple):
    time: float
    attempt: str
    node: int
    rank: int
    step: int
    event: str


def entries():
    rows = (line.split() for line in Path("ledger").read_text().splitlines())
    return [Entry(float(row[0]), row[1], int(row[2]), int(row[3]), int(row[4]), row[5]) for row in rows]


def attempts():
    return [attempt for attempt, _ in itertools.groupby(entry.attempt for entry in entries())]


def check_attempts_take_turns():
    turns = attempts()
    assert len(turns) == len(set(turns)), f"two attempts have written at once: {turns}"


def check_nothing_is_set_back():
    steps = {}
    for entry in entries():
        if entry.event != "asked":
            assert entry.step >= steps.get(entry.rank, 0), f"set back from step {steps[entry.rank]} by {entry}"
        if entry.event == "wrote":
            steps[entry.rank] = entry.step
    for rank, step in steps.items():
        assert max(map(int, Path(f"shard-{rank}").read_text().split())) >= step


def saves_cut_short():
    """The last entry of each worker that was asked to save, and did not finish."""
    last = {(entry.attempt, entry.rank): entry for entry in entries()}
    asked = {(entry.attempt, entry.rank) for entry in entries() if entry.event == "asked"}
    return [last[worker] for worker in asked if last[worker].event != "saved"]
