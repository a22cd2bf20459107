"""The job that every way of installing Muster must run."""

import json
import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from harness import BUILD, FASHION_MNIST, succeeded

TRAIN = ["train", "--data", FASHION_MNIST, "--hidden", "512,256", "--epochs", 3, "--output", "out"]
ON_TWO_NODES = ["emulate", "--platform", "vertex", "--nodes", 2, "--"]
MAIN_JOB = [*ON_TWO_NODES, "muster", *TRAIN]


def slowly(*command):
    """With the caller's variables, since it may download or compile."""
    words = [str(word) for word in command]
    return succeeded(subprocess.run(words, capture_output=True, text=True, timeout=1800))


def assert_trained():
    metrics = json.loads(Path("out/metrics.json").read_text())
    print(metrics)
    assert (metrics["world_size"], metrics["accuracy"] >= 0.85) == (2, True)


def parquet_job():
    """A job that needs DuckDB, which is put into out/ with the data. Put that folder on the PATH."""
    Path("out").mkdir(exist_ok=True)
    shutil.copy(BUILD / "lib/muster/duckdb", "out")
    pq.write_table(pa.table({"size": range(200), "label": ["small"] * 100 + ["large"] * 100}), "out/sizes.parquet")
    return ["train", "--data", "out/sizes.parquet", "--epochs", 1, "--output", "out/sizes"]
