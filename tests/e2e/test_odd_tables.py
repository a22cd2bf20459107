"""Tables that could be misread without a word, in training or in predicting."""

import random
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import MUSTER, Process, build_flags, muster, run, succeeded
from sample_table import SMALL, as_text, predictions, preprocessing, train, weights

PEAK_OF_CHILD = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1)[2])"


def kinds():
    return {column["name"]: "categories" in column for column in preprocessing()["columns"]}


def predict(content, *options):
    Path("new.csv").write_text(content)
    return muster("predict", "--model", "out", "--data", "new.csv", "--device", "cpu", *options)


def test_french_excels_numbers_are_numbers():
    succeeded(train("prix;label\n" + "".join(f"2{n:03}.13;{n % 2}\n" for n in range(200)), output="clean"))
    text = "prix;label\n" + "".join(f"2\N{NO-BREAK SPACE}{n:03},13;{n % 2}\n" for n in range(200))
    succeeded(train(text.encode("cp1252")))
    assert weights() == weights("clean")


def test_a_file_of_two_encodings_is_refused():
    done = train("town,label\n" + "Köln,a\nBonn,b\n" * 20_000, name="whole.csv")
    mixed = Path("whole.csv").read_bytes() + "Düren,a\n".encode("cp1252")
    assert done.returncode == 0
    for content in (mixed, mixed[:11] + mixed[-100:].partition(b"\n")[2]):
        refused = train(content)
        assert (refused.returncode, "--encoding" in refused.stderr) == (78, True)


@pytest.mark.parametrize("odd", ["none", "2-5"])
def test_a_columns_kind_does_not_depend_on_the_order_of_the_rows(odd):
    rows = [[f"{odd}{n % 3}", n % 2] for n in range(1100)] + [[n % 7, n % 2] for n in range(20_000)]
    found = []
    for ordered in (rows, rows[::-1], random.Random(1).sample(rows, len(rows))):
        done = train(as_text(ordered, ["x", "label"]), "--epochs", 1)
        found.append(done.returncode or kinds())
    assert found == [found[0]] * 3


def test_a_typed_parquet_column_keeps_its_type():
    columns = {"zip": [f"1.{n % 9}0" for n in range(300)], "size": [n if n % 3 else float("nan") for n in range(300)]}
    pq.write_table(pa.table({**columns, "label": ["NA", "EU", "None"] * 100}), "t.parquet")
    succeeded(muster("train", "--data", "t.parquet", *SMALL, "--output", "out"))
    assert (kinds(), preprocessing()["classes"]) == ({"zip": True, "size": False}, ["EU", "NA", "None"])


def test_na_can_be_a_value():
    rows = [[region, region or "none"] for region in ["NA", "EU", ""] * 100]
    text = as_text(rows, ["region", "label"])
    assert "pass --not-missing" in succeeded(train(text))
    succeeded(train(text, "--not-missing", "NA"))
    assert [row["prediction"] for row in predictions("--data", "t.csv")[:3]] == ["NA", "EU", "none"]


SALES = [[f"s{n % 3}", n, 2 * n] for n in range(200)]


def totals(rows, title="Total"):
    return [title, sum(row[1] for row in rows), sum(row[2] for row in rows)]


@pytest.mark.parametrize(
    "rows",
    [
        [*SALES, totals(SALES, "")],
        [*SALES, ["Summe", "", totals(SALES)[2]], ["Source: ERP", "", ""]],
        [totals(SALES), *SALES],
        [*SALES[:90], totals(SALES[:90]), *SALES[90:], totals(SALES[90:]), totals(SALES)],
    ],
    ids=["last", "above a footnote", "first", "subtotals"],
)
def test_a_row_of_totals_is_no_data(rows):
    header = ["shop", "x", "label"]
    assert "totals" not in succeeded(train(as_text(SALES, header), output="clean"))
    assert "totals" in succeeded(train(as_text(rows, header)))
    assert weights() == weights("clean")


def test_partitions_under_a_wildcard_with_an_empty_part_and_a_misleading_name():
    for year, name in ((2023, "training.csv"), (2024, "latest.csv")):
        Path(f"sales/year={year}").mkdir(parents=True)
        Path(f"sales/year={year}/{name}").write_text(as_text([[n, n % 2] for n in range(50)], ["x", "label"]))
    Path("sales/year=2024/part-9.csv").touch()
    for data in ("sales", "sales/*/*.csv"):
        assert "skipped 1 empty file" in succeeded(muster("train", "--data", data, *SMALL, "--output", "out"))
        assert list(kinds()) == ["x", "year"]


@pytest.mark.parametrize("model", ["mlp", "tabular"])
@pytest.mark.parametrize(
    ("spelling", "words"),
    [("{}", None), ("{}%", "outside"), ("{}000", "outside"), ("0.0{}", "outside"), ("", "are gaps")],
)
def test_predict_says_when_a_column_has_changed(model, spelling, words):
    succeeded(train(as_text([[30 + n % 30, n % 7, n] for n in range(300)], ["share", "k", "label"]), "--model", model))
    done = predict(as_text([[spelling.format(31 + n), n % 7] for n in range(25)], ["share", "k"]))
    warnings = re.findall("the column '(.*)' has changed: .*(outside|are gaps)", done.stderr)
    assert (done.stdout.count("\n"), warnings) == (26, [("share", words)] if words else [])


def test_changes_within_the_range_and_in_one_file_of_several_are_told_and_chance_is_not():
    chance = random.Random(1)
    header = ["amount", "share", "rare", "day", "label"]
    rows = [
        [chance.lognormvariate(3, 1.8), n % 101, "" if n % 25 else n, f"{n % 28 + 1}/{n % 12 + 1}/2024", n]
        for n in range(2000)
    ]
    succeeded(train(as_text(rows, header), "--model", "tabular", "--epochs", 1))

    def changed(new):
        return re.findall("the column '(.*)' has changed", predict(as_text(new, header)).stderr)

    assert [changed(chance.sample(rows, 10)) for _ in range(10)] == [[]] * 10
    assert changed([[row[0] / 100, *row[1:]] for row in rows[::20]]) == ["amount"]
    assert changed([[row[0], f"{row[1]}%", *row[2:]] for row in rows[1050:1053]]) == ["share"]
    assert changed([[*row[:3], "", 0] for row in rows[::7]]) == ["day"]
    assert changed([[*row[:3], "12/25/2024", 0] for row in rows[::7]]) == ["day"]
    Path("parts").mkdir()
    for name, part in {"a": rows, "b": [["", *row[1:]] for row in rows[:20]]}.items():
        Path(f"parts/{name}.csv").write_text(as_text(part, header))
    assert "in parts/b.csv, the column 'amount'" in muster("predict", "--model", "out", "--data", "parts").stderr


def test_the_layout_of_training_loses_no_row_of_a_plainer_file():
    rows = as_text([[n % 4, n % 3, n % 2] for n in range(100)], None)
    succeeded(train("title\nand more\n" + rows, "--no-header", "--skip-rows", 2))
    assert succeeded(predict(rows)) == succeeded(predict("title\nand more\n" + rows))
    assert succeeded(predict(rows)).count("\n") == 101


def test_predict_writes_a_row_for_a_row_of_gaps():
    succeeded(train(as_text([[n, n % 7, n] for n in range(100)], ["x", "k", "label"])))
    assert succeeded(predict("x,k\n1,2\n,\n3,4\n")).count("\n") == 4


def test_columns_without_names_must_be_as_many_as_in_training():
    succeeded(train(as_text([[n, n % 7, n % 5, n] for n in range(100)], None), "--no-header", "--drop", 0))
    assert succeeded(predict("9,2,3,9\n")) == succeeded(predict("9,2,3\n")) == succeeded(predict("2,3\n"))
    shifted = predict("1,9,2,3,9\n")
    assert (shifted.returncode, "cannot be told apart" in shifted.stderr) == (78, True)


def test_predict_guards_only_what_a_spreadsheet_would_compute():
    succeeded(train(as_text([[n % 2, ["-ve", "+ve"][n % 2]] for n in range(200)], ["x", "label"])))
    kept = ["-Mx7", "@home", "+49", "-5"]
    guarded = ["=A1", "-2+3", "@SUM(A1)", "+cmd|x"]
    done = predict(as_text([[cell, 0] for cell in kept + guarded], ["id", "x"]), "--keep", "id")
    rows = [line.split(",")[:2] for line in done.stdout.splitlines()[1:]]
    assert rows == [[cell, "-ve"] for cell in kept + ["'" + cell for cell in guarded]]
    assert "4 cells" in done.stderr


def test_predict_keeps_to_the_thread_limit():
    succeeded(train(as_text([[n, n] for n in range(100)], ["x", "label"]), "--hidden", "512,512", "--epochs", 1))

    def threads(limit):
        words = [MUSTER, "predict", "--model", "out", "--data", "/dev/stdin", "--device", "cpu"]
        job = Process(words, {"OMP_NUM_THREADS": limit})
        job.popen.stdin.write(b"x\n" + b"1.0000000\n" * 200_000)
        job.wait_for("prediction\n")
        count = len(list(Path(f"/proc/{job.pid}/task").iterdir()))
        job.popen.stdin.close()
        assert job.wait() == 0
        return count

    assert threads("1") < threads("2")


@pytest.mark.skipif("-fsanitize" in build_flags(), reason="the sanitizers have memory of their own")
def test_a_column_of_many_texts_takes_memory_in_proportion():
    def peak_mb(texts):
        rows = [[*[f"t{n % texts}"] * 100, n % 2] for n in range(2500)]
        Path("t.csv").write_text(as_text(rows, [*range(100), "label"]))
        words = [MUSTER, "train", "--data", "t.csv", *SMALL, "--model", "tabular", "--epochs", 1]
        return int(succeeded(run(["python3", "-c", PEAK_OF_CHILD, *words])).split()[-1]) / 1000

    assert peak_mb(2500) < peak_mb(250) + 50
