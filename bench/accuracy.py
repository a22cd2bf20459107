"""The tabular model with its defaults beside LightGBM, on the public tables of lightgbm_tables.py."""

import csv
import json
import math
import resource
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measure import Bench, Row, output_of

Table = dict[str, Any]
TIMED_TABLES = 7  # The first ones, whose time is held against an earlier build's.


def area_under_curve(members: list[float], others: list[float]) -> float:
    """The chance that a member of the class has a higher score than another row. A tie counts as half."""
    others = sorted(others)
    below = sum(bisect_left(others, score) + bisect_right(others, score) for score in members) / 2
    return below / (len(members) * len(others))


def error_of(table: Table, predictions: list[dict[str, str]]) -> float:
    label, task = table["label"], table["task"]
    if task == "regression":
        return math.sqrt(statistics.fmean((float(row["prediction"]) - float(row[label])) ** 2 for row in predictions))
    if task == "classes":
        return statistics.fmean(row["prediction"] != row[label] for row in predictions)
    scores: dict[bool, list[float]] = {True: [], False: []}
    for row in predictions:
        scores[row[label] == task].append(float(row[f"probability_{task}"]))
    return 1 - area_under_curve(scores[True], scores[False])


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def train_and_test(muster: list[str], table: Table, folder: Path, *options: str) -> tuple[float, float]:
    """The error, and the CPU seconds of the training on one thread."""
    stem, model = folder / table["stem"], str(folder / f"{table['stem']}-model")
    words = ["--data", f"{stem}-training.csv", "--label", table["label"], "--model", "tabular", "--output", model]
    words += ["--task", "regression" if table["task"] == "regression" else "classification", "--device", "cpu"]
    if table["ids"]:
        words += ["--categorical", ",".join(table["ids"])]
    one_thread = ["env", "OMP_NUM_THREADS=1", *muster]
    before = cpu_seconds_of_children()
    output_of([*one_thread, "train", *words, *options])
    seconds = cpu_seconds_of_children() - before
    test = ["--data", f"{stem}-test.csv", "--keep", table["label"], "--device", "cpu"]
    predictions = output_of([*one_thread, "predict", "--model", model, *test])
    return error_of(table, list(csv.DictReader(predictions.splitlines()))), seconds


def accuracy(bench: Bench) -> Iterator[Row]:
    output_of([bench.peers_python, str(Path(__file__).with_name("lightgbm_tables.py")), str(bench.scratch)])
    tables: list[Table] = json.loads((bench.scratch / "tables.json").read_text())
    ratios: list[float] = []
    seconds: list[float] = []
    earlier_seconds: list[float] = []
    for table in tables:
        error, took = train_and_test([bench.muster], table, bench.scratch)
        ratios.append(error / table["error"])
        seconds.append(took)
        figures = f"{error:.4g} / {table['error']:.4g}, {took:.1f} s / {table['seconds']:.1f} s"
        yield Row(f"{table['stem']}: {figures}", ratios[-1], "of LightGBM", at_most=1.15)
        if bench.earlier_muster and len(earlier_seconds) < TIMED_TABLES:
            earlier_seconds.append(train_and_test([bench.earlier_muster], table, bench.scratch)[1])
    yield Row("the geometric mean", statistics.geometric_mean(ratios), at_most=0.99)
    unseen = [ratio for ratio, table in zip(ratios, tables, strict=True) if table["is_unseen"]]
    yield Row("  of the tables that were not looked at", statistics.geometric_mean(unseen))
    if earlier_seconds:
        yield Row(
            "CPU time of the first seven, over the earlier build's",
            sum(seconds[:TIMED_TABLES]) / sum(earlier_seconds),
            at_most=0.6,
        )
