"""`muster train` on tables, and `muster predict`."""

import csv
import gzip
import json
import random
from pathlib import Path

import pytest
from harness import MUSTER, TORCH_PYTHON, Process, build_flags, emulate, muster, run, succeeded
from sample_table import (
    HEADER,
    ROWS,
    SMALL,
    as_text,
    make_rows,
    metrics,
    model,
    predictions,
    preprocessing,
    train,
    weights,
)


def test_what_was_decided_is_stated():
    output = succeeded(train(as_text()))
    for words in [
        "classification of 'label' into 2 classes",
        "numbers: 'size', 'when'",
        "categories: 'id' (0), 'colour' (4)",
        "mean in: 'size'",
        "540 training rows, 60 held out",
    ]:
        assert words in output
    assert metrics()["accuracy"] > 0.9


def replaced(old, new):
    return [[new if cell == old else cell for cell in row] for row in ROWS]


COMMAS = [[cell.replace(".", ",") for cell in row] for row in ROWS]


@pytest.mark.parametrize(
    ("content", "stated"),
    [
        (as_text(COMMAS, delimiter=";"), "semicolons, decimal commas"),
        (as_text(COMMAS), "commas, decimal commas"),
        (as_text(delimiter="\t").encode("utf-16"), "tabs, UTF-16"),
        (as_text().encode("utf-16-be"), "UTF-16"),
        (as_text().encode("utf-8-sig"), ""),
        (as_text().encode("cp1252"), "Windows-1252 is assumed"),
        (gzip.compress(as_text().encode()), ""),
        (as_text().replace("\n", "\r\n"), ""),
        (as_text().replace("\n", "\r"), ""),
        (as_text(quoting=csv.QUOTE_ALL, delimiter="|").rstrip(), "'|'"),
        (as_text([*ROWS[:5], [], [""] * 5, *ROWS[5:], []]), "skipped 3 blank rows"),
        ('Sales, "all" regions\n\nlabel,big\n' + as_text(), "from line 4"),
        ("Export;;;;\n" + as_text(delimiter=";"), "from line 2"),
        ("sep=;\n" + as_text(delimiter=";"), "from line 2"),
        (as_text([[*row, ""] for row in ROWS], [*HEADER, ""]), ""),
        (as_text([[at, *row] for at, row in enumerate(ROWS)], ["", *HEADER]), "dropped the first column"),
        (as_text([*ROWS[:9], HEADER, *ROWS[9:]]), "skipped 1 repeated header"),
        (as_text([*ROWS, ["Total", "9", "9", "", ""]]), "skipped 1 row without a label, the first at t.csv:"),
        (as_text([[f" {cell} " for cell in row] for row in ROWS]), ""),
        (as_text([[a, b, f"{int(c):,}", d, e] for a, b, c, d, e in ROWS]), ""),
        *[(as_text(replaced("", gap)), "") for gap in ("n/a", "NaN", "null", "#N/A", "?")],
    ],
    ids=range(25),
)
def test_files_as_people_save_them(content, stated):
    succeeded(train(as_text(), output="clean"))
    assert stated in succeeded(train(content, "--label", "LABEL"))
    assert model() == model("clean")


@pytest.mark.parametrize("word", ["NA", "-"])
def test_a_word_that_may_be_a_gap_trains_and_predicts_as_one(word):
    succeeded(train(as_text(), name="clean.csv"))
    clean = predictions("--data", "clean.csv")
    succeeded(train(as_text(replaced("", word))))
    assert predictions("--data", "t.csv") == predictions("--data", "clean.csv") == clean


def test_a_folder_a_wildcard_and_a_platforms_input():
    succeeded(train(as_text(), output="clean"))
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    Path("parts/a.csv").write_text(as_text(ROWS[:100]))
    Path("parts/b.tsv.gz").write_bytes(
        gzip.compress(as_text([row[::-1] for row in ROWS[100:]], HEADER[::-1], delimiter="\t").encode())
    )
    azure = {"AZUREML_RUN_ID": "r", "AZURE_ML_INPUT_sales": "parts"}
    vertex = {"AIP_USE_CUSTOM_CONTAINER": "true", "AIP_TRAINING_DATA_URI": "parts/*.*"}
    for at, (words, env) in enumerate(
        [(["--data", "parts"], {}), (["--data", "sales"], azure), ([], azure), ([], vertex)]
    ):
        succeeded(muster("train", *words, *SMALL, "--output", at, env=env))
        assert model(str(at)) == model("clean")


def with_row(row, at=2):
    return as_text([*ROWS[:at], row, *ROWS[at:]]).replace("\nsky", " sky")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            with_row(["x", "12 kg", "1", "red", "big"]),
            "t.csv:4: column 2 ('size') has '12 kg', but the column holds numbers",
        ),
        (
            as_text([*make_rows(1500), ["x", "inf", "1", "red", "big"]]).replace("\nsky", ""),
            "t.csv:1502: column 2 ('size') has 'inf'",
        ),
        (with_row(["x", "1"]), "t.csv:4: column 3 is missing"),
        (with_row(["x", "1", "1", "red", "big", "more"]), "t.csv:4: column 6 is one too many"),
        ('a,label\n1,x\n2,"y\n3,x\n', "t.csv:3: column 2 has a quote that is never closed"),
        ('a,label\n1,"x\ny"\n2,"y"z\n', "t.csv:4: column 2 goes on after its closing quote"),
        (
            "a;label\n1,234;x\n2,500;y\n",
            "t.csv:2: column 1 has '1,234', whose mark could be for decimals or for thousands",
        ),
        ("a,b;c\n1,2;3\n", "could be separated by commas or by semicolons"),
        ("a,a,label\n1,2,3\n", "column 2 is the second one named 'a'"),
        ("5.1,3.5,0\n4.9,3.0,1\n", "pass --no-header"),
        ("a,b\n1,2\n", "no column 'label' for the label (name it with --label); the columns are 'a', 'b'"),
        ("a,label\n", "no row with a label"),
        ("a,label\n" + "1,x\n" * 20, "at least two classes"),
        ("", "no whole line"),
        (b"PK\3\4....", "a spreadsheet"),
        (gzip.compress(as_text().encode())[:-20], "is truncated"),
    ],
    ids=range(16),
)
def test_what_is_broken_or_ambiguous_is_named(content, words):
    done = train(content, "--procs-per-node", 2)
    assert done.returncode == 78
    assert words in done.stderr.splitlines()[-1]


def test_options_override_the_detection():
    text = "a b c\n" + "".join(f"{n},500 -999 {n % 2}\n{n},250 {n} {n % 2}\n" for n in range(1, 21))
    options = ["--delimiter", " ", "--decimal", ",", "--skip-rows", 1, "--no-header", "--missing=-999"]
    succeeded(train(text, *options, "--validation", "t.csv"))
    assert [column["mean"] for column in preprocessing()["columns"]] == [10.875, 10.5]


def test_the_encoding_is_fitted_on_the_training_rows_and_alike_on_all_ranks():
    Path("v.csv").write_text(as_text([["v", "1e6", "0", "mauve", "big"]] * 9))
    succeeded(train(as_text(), "--validation", "v.csv", "--drop", "ID", "--max-categories", 2))
    size, when, colour = preprocessing()["columns"]
    sizes = [float(row[1]) for row in ROWS if row[1]]
    assert size["mean"] == pytest.approx(sum(sizes) / len(sizes))
    assert 14 < when["deviation"] < 15 and len(colour["categories"]) == 2
    succeeded(
        emulate(
            "vertex",
            "train",
            "--data",
            "t.csv",
            "--validation",
            "v.csv",
            "--drop",
            "id",
            "--max-categories",
            2,
            *SMALL,
            "--output",
            "three",
            nodes=3,
        )
    )
    assert preprocessing("three") == preprocessing()
    assert metrics("three")["loss"] == pytest.approx(metrics()["loss"], rel=0.01)


@pytest.mark.parametrize(
    ("label", "options", "stated"),
    [
        (lambda n: n % 3 * 7, [], "into 3 classes"),
        (lambda n: f"{n % 300}.0", [], "into 300 classes"),
        (lambda n: n % 50 + 18, [], "regression"),
        (lambda n: n % 3 / 2, [], "regression"),
        (lambda n: n % 3, ["--task", "regression"], "regression"),
        (lambda n: n % 50 + 18, ["--task", "classification"], "into 50 classes"),
        (lambda n: ["+", "-", "None"][n % 3], [], "into 3 classes"),
    ],
)
def test_the_task(label, options, stated):
    assert stated in succeeded(
        train(as_text([[n, label(n)] for n in range(1800)], ["x", "target"]), *options, "--epochs", 1)
    )


IN_PYTORCH = """
import csv, json, torch, safetensors, safetensors.torch
metadata = safetensors.safe_open("out/model.safetensors", "pt").metadata()
widths, encoding = json.loads(metadata["widths"]), json.loads(metadata["preprocessing"])
model = torch.nn.Sequential(torch.nn.Linear(*widths[:2]), torch.nn.ReLU(), torch.nn.Linear(*widths[1:]))
model.load_state_dict(safetensors.torch.load_file("out/model.safetensors"))
def inputs(cell, column):
    if "categories" in column:
        return [cell == name for name in column["categories"]] + [cell not in column["categories"]]
    return [(float(cell) - column["mean"]) / column["deviation"] if cell else 0]
rows = csv.DictReader(open("new.csv", encoding="utf-8"))
outputs = model(torch.tensor([[x for c in encoding["columns"] for x in inputs(row[c["name"]], c)] for row in rows]))
print(json.dumps((outputs.softmax(1)[:, 0] if "classes" in encoding else outputs[:, 0]).tolist()))
"""


@pytest.mark.parametrize(("label", "column"), [("label", "probability_big"), ("size", "prediction")])
def test_pytorch_gives_the_same_outputs(label, column):
    succeeded(train(as_text(), "--label", label))
    rows = [*make_rows(2100), ["new", "50", "1700000000", "mauve", ""]]
    Path("new.csv").write_text(as_text([[*row[::-1], "x"] for row in rows], [*HEADER[::-1], "extra"]))
    ours = predictions("--data", "new.csv", "--keep", "id")
    assert [row["id"] for row in ours] == [row[0] for row in rows]
    assert [float(row[column]) for row in ours] == pytest.approx(
        json.loads(succeeded(run([TORCH_PYTHON, "-c", IN_PYTORCH]))), rel=1e-4, abs=1e-6
    )
    if label == "size":
        assert 4 < metrics()["rmse"] < 8 and "accuracy" not in metrics()
    else:
        assert sum(ours[at]["prediction"] == rows[at][4] for at in range(2100)) > 0.9 * 2100


def test_predictions_are_text_in_a_spreadsheet():
    succeeded(train(as_text([[n % 2, ["=1+1", 'a,"b"'][n % 2]] for n in range(200)], ["x", "label"])))
    assert [row["prediction"] for row in predictions("--data", "t.csv")[:2]] == ["'=1+1", 'a,"b"']


def test_predict_names_what_is_wrong():
    succeeded(train(as_text()))
    Path("less.csv").write_text("id,size\na,1\n")
    done = muster("predict", "--model", "out", "--data", "less.csv")
    assert (done.returncode, done.stdout, "no column 'when' for the model" in done.stderr) == (78, "", True)
    Path("cut").write_bytes(model()[:-9])
    Path("newer").write_bytes(model().replace(b'"format_version":"1"', b'"format_version":"9"'))
    for name, words in {
        "cut": "no range",
        "newer": "format version is '9'",
        "t.csv": "cut short",
        "absent": "No such",
    }.items():
        done = muster("predict", "--model", name, "--data", "t.csv")
        assert (done.returncode, words in done.stderr) == (78, True)


def test_predict_streams():
    succeeded(train(as_text()))
    job = Process([MUSTER, "predict", "--model", "out", "--data", "/dev/stdin", "--device", "cpu"])
    job.popen.stdin.write(as_text(list(make_rows(60_000))).encode())
    job.wait_for("\nsmall,")
    job.popen.stdin.close()
    assert (job.wait(), job.output.count("\n")) == (0, 60_002)


def test_numpy_arrays_in_every_layout():
    script = """
import numpy as np
x = np.random.default_rng(1).integers(0, 100, (500, 3))
table = np.c_[x, x[:, 0] > x[:, 1]]
arrays = {"a": table, "b": table.astype(">f4"), "c": np.asfortranarray(table, "u1"), "x": x, "cube": x[None]}
for name, array in arrays.items():
    np.save(name, array)
np.savetxt("d.csv", table, delimiter=",")"""
    succeeded(run([TORCH_PYTHON, "-c", script]))
    for name in ("a.npy", "b.npy", "c.npy", "d.csv"):
        succeeded(
            muster("train", "--data", name, "--no-header", *SMALL, "--output", "out" if name == "a.npy" else name[0])
        )
    assert model() == model("b") == model("c") == model("d")
    assert metrics()["accuracy"] > 0.9
    assert predictions("--data", "x.npy") == predictions("--data", "a.npy")
    assert "3 dimensions; expected 2" in muster("train", "--data", "cube.npy").stderr


def test_early_stopping_keeps_the_best_epoch_also_across_a_checkpoint():
    chance = random.Random(1)
    Path("t.csv").write_text(
        as_text(
            [[*(chance.random() for _ in range(20)), n % 2] for n in range(2000)], [*"abcdefghijklmnopqrst", "label"]
        )
    )
    options = "--hidden 64,64 --epochs 500 --patience 10 --schedule cosine --warmup-steps 20 --optimizer sgd"
    options += " --learning-rate 0.1 --procs-per-node 2 --device cpu"
    words = ["train", "--data", "t.csv", "--model", "mlp", *options.split()]
    output = succeeded(muster(*words, "--output", "whole"))
    losses = [
        float(line.split("held-out loss ")[1].split()[0]) for line in output.splitlines() if "held-out loss " in line
    ]
    verdict = f"stopping early; keeping epoch {len(losses) - 10},"
    assert verdict in output
    assert metrics("whole")["loss"] == pytest.approx(min(losses), abs=1e-4)

    # A folder in the model's place fails the job at its very end, which leaves a checkpoint from after the best epoch.
    obstacle = Path("out/model.safetensors/obstacle")
    obstacle.mkdir(parents=True)
    assert muster(*words, "--output", "out", "--checkpoint-every", 0).returncode == 1
    obstacle.rmdir()
    obstacle.parent.rmdir()
    resumed = succeeded(muster(*words, "--output", "out"))
    assert ("resuming" in resumed, verdict in resumed, "epoch 1/" in resumed) == (True, True, False)
    assert model() == model("whole")


@pytest.mark.skipif("-fsanitize" in build_flags(), reason="the sanitizers have memory of their own")
def test_a_rank_keeps_only_its_share():
    Path("t.csv").write_text(
        ",".join(map(str, range(99))) + ",label\n" + ("1," * 99 + "a\n" + "2," * 99 + "b\n") * 250_000
    )

    def peak_mb(ranks):
        words = [
            MUSTER,
            "train",
            "--data",
            "t.csv",
            "--model=mlp",
            "--hidden",
            "",
            "--epochs",
            1,
            "--batch-size",
            4096,
            "--device",
            "cpu",
        ]
        script = (
            "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1)[2])"
        )
        output = succeeded(muster("run", "--procs-per-node", ranks, "python3", "-c", script, *words))
        return max(int(line.split()[-1]) for line in output.splitlines() if line.split()[-1].isdigit()) / 1000

    assert peak_mb(4) < 0.5 * peak_mb(1) < 150  # The table is 200 MB as floats.


def test_predict_remembers_the_users_gaps_and_refuses_huge_numbers():
    succeeded(train(as_text(), "--missing=-999", "--drop", '["id", "when"]'))
    Path("new.csv").write_text("size,colour\n-999,red\n,red\n")
    spelt, empty = predictions("--data", "new.csv")
    assert spelt == empty
    Path("new.csv").write_text("size,colour\n1e300,red\n")
    assert "new.csv:2: column 1 ('size') is beyond" in muster("predict", "--model", "out", "--data", "new.csv").stderr


def test_a_decimal_mark_may_first_show_far_down():
    start = "x;label\n" + "1;a\n1;b\n" * 1000
    done = train(start + "1.444;a\n" * 20)
    assert "t.csv:2002: column 1 ('x') has '1.444', whose mark could be" in done.stderr
    succeeded(train(start + "1,5;a\n1.444;b\n" * 20))
    succeeded(train(start + "1.5;a\n1444;b\n" * 20, output="plain"))
    assert model() == model("plain")


def test_joined_files_may_each_have_a_byte_order_mark():
    succeeded(train("\ufeff" + as_text(ROWS[:300]) + "\ufeff" + as_text(ROWS[300:])))
    succeeded(train(as_text(), output="plain"))
    assert model() == model("plain")


def test_rows_swallowed_by_stray_quotes_are_pointed_out():
    done = train("x,label\n" + "p,a\nq,b\n" * 50 + '"p,a\nq,b\n5",a\n')
    assert "quoted line breaks in 1 row, the first on line 102" in succeeded(done) + done.stderr


def two_columns(cells, labels="ab"):
    return as_text([[cell, labels[at % len(labels)]] for at, cell in enumerate(cells)], ["x", "label"])


MEASUREMENTS = [f"{n / 8}" for n in range(3000)]


@pytest.mark.parametrize(
    ("cells", "stated"),
    [
        (["1", "2", "3", "2-5", "over 5"] * 50, "100 of 250 cells are text, such as '2-5'"),
        (["1", "2"] * 1000 + ["5+"] * 100, "100 of 2100 cells are text"),
        ([""] * 1200 + ["red", "blue"] * 50, "categories: 'x' (3)"),
        (["1", "2"] * 100 + ["oops"], "has 'oops', but the column holds numbers"),
        ([""] * 1200 + ["bad", *MEASUREMENTS], "has 'bad', but the column holds numbers"),
        (["bad"] + [""] * 1200 + MEASUREMENTS, "has 'bad', but the column holds numbers"),
        (MEASUREMENTS + ["unknown"] * 900, "pass --missing with that text"),
    ],
    ids=range(7),
)
def test_text_among_numbers(cells, stated):
    done = train(two_columns(cells), "--epochs", 1)
    assert stated in done.stdout + done.stderr
    assert done.returncode == (0 if "cells are text" in stated or "categories" in stated else 78)


def test_classes_that_look_like_numbers():
    codes = ["007", "1234567890123456789", "1234567890123456790", "7"]
    succeeded(train(two_columns(range(100), codes)))
    assert preprocessing()["classes"] == codes
    output = succeeded(train(two_columns(range(100), ["1.1", "1.10", "2"]), "--task", "classification"))
    assert "warning: '1.1' and '1.10' are one class" in output
    done = train(two_columns(range(65537), range(65537)), "--task", "classification")
    assert "t.csv:65538: column 2 ('label') is a class too many" in done.stderr


def test_classes_that_only_the_validation_has_are_named():
    Path("v.csv").write_text(two_columns(range(9), ["a", "yes"]))
    assert "and cannot be learnt: 'yes'\n" in succeeded(train(two_columns(range(50)), "--validation", "v.csv"))


def test_what_a_folder_has_besides_its_tables_is_named():
    Path("parts/day=2").mkdir(parents=True)
    for name in ("a.csv", "b.txt", "day=2/c.csv"):
        Path("parts", name).write_text(as_text())
    output = succeeded(muster("train", "--data", "parts", *SMALL))
    assert "warning: skipped in parts: 'b.txt', 'day=2/'" in output


def test_an_encoding_can_be_named():
    text = two_columns(["Москва", "Київ"] * 50)
    assert "assumed" not in succeeded(train(text, output="clean"))
    succeeded(train(text.encode("cp1251"), "--encoding", "windows-1251"))
    assert weights() == weights("clean")
    Path("utf-8.csv").write_text(text)
    for name in ("t.csv", "utf-8.csv"):
        assert [row["prediction"] for row in predictions("--data", name)[:2]] == ["a", "b"]
    assert "t.csv is not all in utf-8" in train(text.encode("cp1251"), "--encoding", "utf-8").stderr
    assert train(text, "--encoding", "klingon").returncode == 2


def test_the_top_classes():
    succeeded(train(two_columns([0, 1, 2, 3] * 50, "abcd")))
    whole = predictions("--data", "t.csv")[0]
    first, second = sorted("abcd", key=lambda name: -float(whole[f"probability_{name}"]))[:2]
    assert predictions("--data", "t.csv", "--top", 2)[0] == {
        "prediction": first,
        "class_1": first,
        "probability_1": whole[f"probability_{first}"],
        "class_2": second,
        "probability_2": whole[f"probability_{second}"],
    }
    assert len(predictions("--data", "t.csv", "--top", 9)[0]) == 9


def test_exact_predictions_join_back_to_their_rows():
    succeeded(train(two_columns([0, 1] * 50, ["-ve", "+ve"]), "--missing=-999"))
    Path("new.csv").write_text("id,x\n-Mx7,0\n-999,1\n")
    rows = predictions("--data", "new.csv", "--keep", "id", "--exact")
    assert [(row["id"], row["prediction"]) for row in rows] == [("-Mx7", "-ve"), ("-999", "+ve")]
    Path("new.csv").write_text('x\n1\n""\n\n3\n')
    assert len(predictions("--data", "new.csv")) == 4


def test_a_thousands_mark_that_training_detected_is_not_misread():
    rows = [[f"{n % 9 + 1}.000" if n % 4 == 0 else f"{n}00,5", n] for n in range(200)]
    Path("clean.csv").write_text("km,other\n5000,1\n")
    succeeded(train(as_text(rows, ["km", "label"], delimiter="\t")))
    Path("new.csv").write_text("km\tother\n5.000\t1\n")
    assert predictions("--data", "new.csv") == predictions("--data", "clean.csv")
    succeeded(train(as_text(rows, ["km", "label"], delimiter=";")))
    Path("new.csv").write_text("km;other\n5.000;1\n")
    assert "pass --decimal" in muster("predict", "--model", "out", "--data", "new.csv").stderr


def test_a_cell_means_the_same_in_predict():
    rows = "".join(f"{n % 9 + 1}.000\t{n},5\t{n % 3}\t{n % 2 == 0}\t{n % 9}\n" for n in range(200))
    succeeded(train("km\tkg\tzone\tnew\tlabel\n" + rows, "--categorical", "zone", "--decimal", ","))
    Path("clean.csv").write_text("km,kg,zone,new\n5000,3,2,True\n5000,3,77,True\n")
    Path("saved.csv").write_text("km\tkg\tzone\tnew\n5.000\t3\t2\tTRUE\n5.000\t3\t77\tTRUE\n")
    Path("floats.csv").write_text("km,kg,zone,new\n5000.0,3.0,2.0,true\n5000.0,3.0,77.0,true\n")
    assert (
        predictions("--data", "clean.csv") == predictions("--data", "saved.csv") == predictions("--data", "floats.csv")
    )
    notes = muster("predict", "--model", "out", "--data", "saved.csv").stderr
    assert "'zone': 1 cell with a value that the model has never seen, or only rarely, such as '77'" in notes
    assert "'new': 2 cells taken for a category that training spelt differently" in notes
