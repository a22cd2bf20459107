"""What `muster train` says of the model that it has made."""

import random
import statistics
from pathlib import Path

import pytest
from harness import muster, succeeded
from sample_table import as_text, metrics, predictions, preprocessing

HARDLY = "the model hardly beats that baseline"


def train(rows, header, *options):
    Path("t.csv").write_text(as_text(rows, header))
    words = ["--data", "t.csv", "--hidden", 16, "--epochs", 8, "--device", "cpu", "--output", "out"]
    return succeeded(muster("train", *words, *options))


def rare_class_rows(count=4000):
    """One row in twenty is ill, and more of those with a high risk. The name and the noise tell nothing."""
    chance = random.Random(1)
    for row in range(count):
        risk = chance.random()
        yield [f"name{row % 400}", risk, chance.random(), "ill" if chance.random() < 0.2 * risk**3 else "well"]


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_figures_are_those_of_the_predictions(ranks):
    rows = list(rare_class_rows())
    output = train(rows, ["name", "risk", "noise", "label"], "--validation", "t.csv", "--procs-per-node", ranks)
    predicted = predictions("--data", "t.csv", "--keep", "label")
    ill, well = (
        [float(row["probability_ill"]) for row in predicted if row["label"] == name] for name in ("ill", "well")
    )
    auc = statistics.fmean((one > other) + (one == other) / 2 for one in ill for other in well)
    found = metrics()
    assert found["auc"] == pytest.approx(auc, abs=0.002) and auc > 0.75
    assert found["baseline_accuracy"] == pytest.approx(len(well) / len(rows))
    assert (found["recall"], found["balanced_accuracy"]) == ({"ill": 0, "well": 1}, 0.5)
    assert max(found["importance"], key=found["importance"].get) == "risk"
    assert f"{HARDLY} in accuracy; rank rows by its probabilities" in output


def test_names_are_not_learnt_by_heart_for_a_rare_class():
    rows = list(rare_class_rows())
    train(rows, ["name", "risk", "noise", "label"])
    assert preprocessing()["columns"][0]["categories"] == []
    train(rows, ["name", "label", "noise", "state"])
    assert len(preprocessing()["columns"][0]["categories"]) > 300


def test_a_regression_is_held_against_the_mean():
    chance = random.Random(1)
    rows = [[chance.random(), chance.gauss(100, 5)] for _ in range(2000)]
    assert HARDLY in train(rows, ["x", "label"], "--validation", "t.csv")
    assert metrics()["baseline_rmse"] == pytest.approx(statistics.pstdev(label for _, label in rows), rel=1e-3)
    assert HARDLY not in train([[x, label + 30 * x] for x, label in rows], ["x", "label"])


@pytest.mark.parametrize("leak", [lambda label: f"code{label}", lambda label: label * 1.5 + 7], ids=["text", "number"])
def test_a_column_that_gives_the_label_away_is_named(leak):
    chance = random.Random(1)
    labels = [chance.randrange(3) for _ in range(600)]
    rows = [[leak(label), label + chance.gauss(0, 1), row, label] for row, label in enumerate(labels)]
    assert "the label can be told from 'leak' alone" in train(rows, ["leak", "hint", "id", "label"])
    assert "can be told" not in train(rows, ["leak", "hint", "id", "label"], "--drop", "leak")


def test_figures_that_cannot_be_trusted_get_a_warning():
    rows = [[n, "abc"[n % 3]] for n in range(300)]
    assert "t.csv is in both --data and --validation" in train(rows, ["x", "label"], "--validation", "t.csv")
    Path("v.csv").write_text("x,label\n1,a\n2,b\n")
    output = train(rows, ["x", "label"], "--validation", "v.csv")
    assert ("no held-out row has: 'c'" in output, "in both" in output) == (True, False)
