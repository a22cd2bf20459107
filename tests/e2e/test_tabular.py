"""`muster train --model tabular`."""

import datetime
import json
import math
import random
import re
import signal
from pathlib import Path

import pytest
from gpu_check.weights import largest_difference
from harness import (
    FASHION_MNIST,
    MUSTER,
    ROOT,
    TORCH_PYTHON,
    Process,
    emulate,
    family,
    muster,
    run,
    slow_epochs,
    succeeded,
)
from sample_table import as_text, metrics, model, predictions, preprocessing, weights
from variants import full_size

HEADER = ["day", "shop", "income", "label"]
TRAIN = ["train", "--data", "t.csv"]
QUICK = [*TRAIN, "--hidden", "20,12", "--epochs", 3, "--device", "cpu"]


def make_rows(count, seed=1, spelling="%Y-%m-%d %H:%M"):
    """The label needs the weekday, 150 shops, the logarithm of a skewed number, and whether that is missing."""
    chance = random.Random(seed)
    for _ in range(count):
        day = datetime.datetime(2023, 1, 1) + datetime.timedelta(hours=chance.randrange(17000))
        shop, income = chance.randrange(150), math.exp(chance.gauss(0, 4))
        has_income = chance.random() > 0.1
        label = 3 * (day.weekday() >= 5) + shop * 7 % 5 + (math.log(income) / 2 if has_income else 6)
        yield [day.strftime(spelling), f"s{shop}", f"{income:.6g}" if has_income else "", round(label, 3)]


@pytest.fixture(autouse=True)
def table():
    Path("t.csv").write_text(as_text(make_rows(3000), HEADER))


@full_size
def test_it_learns_with_no_other_option():
    one_thread = {"OMP_NUM_THREADS": "1"}  # Threads that spin for each other crawl beside other tests.
    output = succeeded(muster(*TRAIN, "--device", "cpu", "--output", "out", env=one_thread))
    assert "dates: 'day'" in output and "categories: 'shop' (150)" in output
    succeeded(muster(*TRAIN, "--model", "mlp", "--device", "cpu", "--epochs", 30, "--output", "mlp", env=one_thread))
    assert metrics()["rmse"] < 0.5 < 2 < metrics("mlp")["rmse"]


def test_two_nodes_give_the_model_of_one():
    succeeded(muster(*QUICK, "--output", "one"))
    succeeded(emulate("vertex", *QUICK, "--output", "two"))
    assert preprocessing("one") == preprocessing("two")
    assert largest_difference("one", "two") < 1e-3


def test_ranks_of_one_node_share_memory_and_give_the_model_of_as_many_nodes():
    succeeded(emulate("vertex", *QUICK, "--output", "nodes", nodes=3))
    succeeded(muster(*QUICK, "--procs-per-node", 3, "--output", "ranks"))
    assert largest_difference("nodes", "ranks") < 1e-5
    job = Process([MUSTER, *QUICK, "--epochs", 1_000_000, "--procs-per-node", 2]).wait_for("epoch 1/")
    assert sum("/memfd:muster " in Path(f"/proc/{pid}/maps").read_text() for pid in family(job.pid)) == 2


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_cuda_stand_in_gives_the_cpus_model(on_stand_in, ranks):
    Path("t.csv").write_text(as_text(make_rows(600), HEADER))
    options = [*QUICK, "--optimizer", "sgd", "--batch-size", 100]
    succeeded(muster(*options, "--output", "cpu"))
    succeeded(run([on_stand_in, *options, "--device", "cuda", "--procs-per-node", ranks, "--output", "gpu"]))
    assert largest_difference("cpu", "gpu") < 1e-5


def test_a_stopped_run_resumes_exactly():
    succeeded(muster(*QUICK, "--epochs", 20, "--output", "whole"))
    with slow_epochs() as env:
        job = Process([MUSTER, *QUICK, "--epochs", 20, "--output", "out"], env).wait_for("epoch 1/")
        job.signal(signal.SIGTERM)
        assert job.wait() == 143
    assert "resuming" in succeeded(muster(*QUICK, "--epochs", 20, "--output", "out"))
    assert model() == model("whole")


def test_the_manuals_pytorch_module_gives_the_same_outputs():
    succeeded(muster(*QUICK, "--output", "out"))
    far = [["2031-05-06 07:30", "new", "1e12", ""], ["1999-12-31 23:59", "", "-5", ""], ["", "s1", "", ""]]
    Path("new.csv").write_text(as_text([*make_rows(300, seed=2), *far], HEADER))
    (script,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/models.md").read_text(), re.DOTALL | re.MULTILINE)
    theirs = json.loads(succeeded(run([TORCH_PYTHON, "-c", script + "print(outputs[:, 0].tolist())"])))
    assert [float(row["prediction"]) for row in predictions("--data", "new.csv")] == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("spelling", ["%d.%m.%Y %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M"])
def test_dates_in_any_spelling(spelling):
    succeeded(muster(*QUICK, "--output", "out"))
    Path("iso.csv").write_text(as_text(make_rows(50, seed=2), HEADER))
    Path("new.csv").write_text(as_text(make_rows(50, seed=2, spelling=spelling), HEADER))
    expected = predictions("--data", "iso.csv")
    assert predictions("--data", "new.csv") == expected
    Path("t.csv").write_text(as_text(make_rows(3000, spelling=spelling), HEADER))
    succeeded(muster(*QUICK, "--output", "out"))
    assert predictions("--data", "new.csv") == predictions("--data", "iso.csv") == expected


def test_dates_in_doubt_are_not_guessed():
    Path("t.csv").write_text(as_text([[f"{n % 12 + 1}/{n % 7 + 1}/2024", n] for n in range(99)], ["day", "label"]))
    done = muster(*QUICK)
    assert (done.returncode, "could begin with the day or with the month; pass --date-order" in done.stderr) == (
        78,
        True,
    )
    succeeded(muster(*QUICK, "--date-order", "mdy", "--output", "out"))
    Path("iso.csv").write_text("day\n2024-05-03\n2024-12-25\n")
    may, december = predictions("--data", "iso.csv")
    Path("new.csv").write_text("day\n5/3/2024\n")
    assert predictions("--data", "new.csv") == [may]
    Path("new.csv").write_text("day\n3/5/2024\n25/12/2024\n")
    assert predictions("--data", "new.csv") == [may, december]
    done = muster("predict", "--model", "out", "--data", "new.csv", "--date-order", "mdy")
    assert "dates that begin with the month" in done.stderr


def test_dates_with_points_may_have_the_month_first():
    succeeded(muster(*QUICK, "--output", "iso"))
    Path("t.csv").write_text(as_text(make_rows(3000, spelling="%m.%d.%Y %H:%M"), HEADER))
    succeeded(muster(*QUICK, "--output", "out"))
    assert weights() == weights("iso")
    Path("new.csv").write_text(as_text([["07.05.2024", "s1", 1, ""]], HEADER))
    assert "pass --date-order" in muster("predict", "--model", "out", "--data", "new.csv").stderr
    july, may = (predictions("--data", "new.csv", "--date-order", order) for order in ("mdy", "dmy"))
    assert july != may


def test_a_column_of_mostly_zeros_keeps_bins_for_the_rest():
    Path("t.csv").write_text(as_text([[0 if n % 41 else n, n % 2] for n in range(4000)], ["claim", "label"]))
    succeeded(muster(*QUICK, "--output", "out"))
    assert len(preprocessing()["columns"][0]["knots"]) > 10


def test_a_huge_first_number_does_not_blur_the_small_ones():
    rows = [[1e15, "a"], *([n % 2 * 1e-6, "ab"[n % 2]] for n in range(400))]
    Path("t.csv").write_text(as_text(rows, ["x", "label"]))
    succeeded(muster(*QUICK, "--validation", "t.csv", "--output", "out"))
    assert preprocessing()["columns"][0]["knots"] == pytest.approx([0, 1e-6, 1e15])


def test_images_are_refused():
    done = muster("train", "--data", FASHION_MNIST, "--model", "tabular")
    assert (done.returncode, "needs a table" in done.stderr) == (2, True)
