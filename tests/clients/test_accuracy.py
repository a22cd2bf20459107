"""Accuracy beside scikit-learn's MLP, on public tables from Debian's r-cran-palmerpenguins and r-cran-mlbench.

The penguins were measured by Kristen Gorman and the Palmer Station LTER; the others come from the UCI repository.
"""

from pathlib import Path

import pytest
from harness import CACHE, MUSTER, results, run, succeeded

LIBRARY = Path("/usr/lib/R/site-library")


@pytest.mark.parametrize(
    ("file", "label", "epochs", "margin"),
    [
        ("palmerpenguins/extdata/penguins.csv", "species", 100, 0.02),
        ("palmerpenguins/extdata/penguins.csv", "body_mass_g", 100, 0.03),
        ("mlbench/data/Soybean.rda", "Class", 100, 0.02),
        ("mlbench/data/LetterRecognition.rda", "lettr", 40, 0.02),
        ("mlbench/data/BostonHousing.rda", "medv", 200, 0.03),
    ],
)
def test_as_good_as_scikit_learn(file, label, epochs, margin):
    program = Path(__file__).with_name("programs") / "beside_sklearn.py"
    [result] = results(
        succeeded(
            run([CACHE / "peers/bin/python", program, MUSTER, LIBRARY / file, label, epochs], {"OMP_NUM_THREADS": "1"})
        )
    )
    print(f"\n{Path(file).stem} {label}: {result}")
    assert result["muster"] >= result["sklearn"] - margin
    assert result["sklearn"] > 0.75
