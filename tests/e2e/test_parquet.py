"""Parquet files and partitioned folders, as Arrow writes them for pandas, and in the shapes of Spark and BigQuery."""

import datetime
import decimal
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import BUILD, MUSTER, muster, run, succeeded
from sample_table import SMALL, as_text, metrics, model, predictions, preprocessing

COUNT = 5000  # More than one of DuckDB's chunks.
START = datetime.datetime(2024, 1, 1)
TABLE = pa.table(
    {
        "id": pa.array([2**62 + n for n in range(COUNT)]),
        "double": pa.array([None if n % 7 == 0 else n / 3 for n in range(COUNT)]),
        "float": pa.array([n % 10 / 10 for n in range(COUNT)], pa.float32()),
        "price": pa.array([decimal.Decimal(n % 500) / 100 for n in range(COUNT)], pa.decimal128(9, 2)),
        "small": pa.array([n % 5 for n in range(COUNT)], pa.uint8()),
        'a "name"; #1': pa.array([[None, "é", "a text of more than twelve bytes"][n % 3] for n in range(COUNT)]),
        "when": pa.array([START + datetime.timedelta(hours=n) for n in range(COUNT)], pa.timestamp("us", "UTC")),
        "label": pa.array(["yes" if n % 5 > 2 else "no" for n in range(COUNT)]).dictionary_encode(),
    }
)
OPTIONS = [*SMALL, "--model", "tabular", "--epochs", 1, "--drop", "id"]


def train(data, *options, output="out"):
    return muster("train", "--data", data, *OPTIONS, "--output", output, *options)


def write_csv(table):
    rows = [{**row, "float": f"{row['float']:.1f}"}.values() for row in table.to_pylist()]
    Path("t.csv").write_text(as_text(rows, table.column_names))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("t.parquet", {"row_group_size": 700}),
        ("[a]*'b.zstd.parquet", {"compression": "zstd", "data_page_version": "2.0"}),
        ("000000000000", {"compression": "gzip", "use_deprecated_int96_timestamps": True}),
    ],
)
def test_a_file_gives_the_model_of_its_csv(name, options):
    write_csv(TABLE)
    pq.write_table(TABLE, name, **options)
    succeeded(train("t.csv", output="csv"))
    assert "Parquet" in succeeded(train(name))
    assert model() == model("csv")
    assert predictions("--data", name, "--keep", "id") == predictions("--data", "t.csv", "--keep", "id")


def test_a_partitioned_folder_has_its_folders_columns():
    cities = pa.array([[None, "New York", "a/b"][n * 3 // COUNT] for n in range(COUNT)])
    pq.write_to_dataset(TABLE.append_column("city", cities), "sales", partition_cols=["city", "small"])
    for name in ("_SUCCESS", "._SUCCESS.crc", "notes.txt"):
        Path("sales", name).touch()
    output = succeeded(train("sales"))
    assert "4500 training rows, 500 held out" in output and "skipped in sales: 'notes.txt';" in output
    city, small = preprocessing()["columns"][-2:]
    assert (sorted(city["categories"]), small["knots"]) == (["", "New York", "a/b"], [0, 1, 2, 3, 4])
    for part in ("sales/city=New*/*/*", "sales/city=New*", "sales/city=New%20York"):
        assert len(predictions("--data", part)) == cities.to_pylist().count("New York")
    Path("sales/_delta_log").mkdir()
    assert "sales is a Delta Lake table" in train("sales").stderr


def test_splits_are_not_mixed():
    pq.write_to_dataset(TABLE.append_column("set", [["train", "test"] * (COUNT // 2)]), "all", partition_cols=["set"])
    assert "both training and test files" in train("all").stderr


def test_a_frame_means_the_same_in_either_form():
    zone = datetime.timezone(datetime.timedelta(hours=-5))
    times = [(START + datetime.timedelta(hours=7 * n)).replace(tzinfo=zone) for n in range(300)]
    sizes = [-999.0 if n % 4 == 0 else float(n % 5) for n in range(300)]
    flags = [n % 2 == 0 for n in range(300)]
    columns = {"id": sizes, "when": times, "double": sizes, "float": sizes, "flag": flags, "label": flags}
    pq.write_table(pa.table({**columns, "float": pa.array(sizes, pa.float32())}), "t.parquet")
    Path("t.csv").write_text(as_text(zip(*columns.values(), strict=True), list(columns)))
    succeeded(train("t.parquet", "--missing=-999", "--validation", "t.parquet", output="same"))
    output = succeeded(train("t.parquet", "--missing=-999", "--validation", "t.csv"))
    assert "'double' (75), 'float' (75)" in output and "matched in: 'flag'" in output
    assert (model(), metrics()["loss"]) == (model("same"), metrics("same")["loss"])
    assert predictions("--data", "t.csv") == predictions("--data", "t.parquet")


def test_pandas_index_is_dropped_and_lists_are_refused():
    table = TABLE.append_column("__index_level_0__", TABLE["id"]).append_column("tags", pa.array([[1]] * COUNT))
    pq.write_table(table.append_column("hash", pa.array([b"\xff"] * COUNT)), "t.parquet")
    done = train("t.parquet")
    assert (done.returncode, "('tags') holds lists" in done.stderr) == (78, True)
    assert "pandas' index" in succeeded(train("t.parquet", "--drop", "tags,hash"))


@pytest.mark.parametrize("damage", ["cut short", "overwritten"])
def test_a_damaged_file_is_named(damage):
    pq.write_table(TABLE, "t.parquet", row_group_size=2500)
    whole = Path("t.parquet").read_bytes()
    page = pq.read_metadata("t.parquet").row_group(1).column(1).data_page_offset
    Path("t.parquet").write_bytes(
        whole[:-20] if damage == "cut short" else whole[:page] + b"\xff" * 50 + whole[page + 50 :]
    )
    done = train("t.parquet")
    assert (done.returncode, "cannot read t.parquet" in done.stderr) == (78, True), done.stderr
    assert "pending query" not in done.stderr


def test_without_duckdb_the_cure_is_given():
    pq.write_table(TABLE, "t.parquet")
    Path("bare/bin").mkdir(parents=True)
    shutil.copy(MUSTER, "bare/bin")
    shutil.copytree(BUILD / "lib/muster", "bare/lib/muster", ignore=shutil.ignore_patterns("duckdb"))
    done = run(["bare/bin/muster", "train", "--data", "t.parquet", *OPTIONS])
    assert (done.returncode, "pip install duckdb-cli" in done.stderr) == (78, True)
    for program, is_lacking in ((MUSTER, False), ("bare/bin/muster", True)):
        facts = json.loads(run([program, "doctor", "--json"]).stdout)["facts"]
        assert ("duckdb-cli" in facts["read parquet"]) == is_lacking
