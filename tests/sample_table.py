"""A small table, and how tests train and predict on it."""

import csv
import io
import json
import random
import struct
from pathlib import Path

from harness import muster, succeeded

HEADER = ["id", "size", "when", "colour", "label"]
SMALL = [
    "--model",
    "mlp",
    "--hidden",
    16,
    "--batch-size",
    32,
    "--epochs",
    10,
    "--learning-rate",
    0.01,
    "--device",
    "cpu",
]


def make_rows(count=600):
    """The label depends on the size and the colour. Both have gaps."""
    chance = random.Random(1)
    for row in range(count):
        size, colour = chance.gauss(50, 10), chance.choice(["red", "grün", 'dark, "blue"\nsky'])
        label = "big" if size + 15 * (colour == "red") > 55 else "small"
        yield [
            f"u{row}",
            "" if row % 29 == 0 else f"{size:.2f}",
            str(1_700_000_000 + chance.randrange(50)),
            "" if row % 31 == 0 else colour,
            label,
        ]


ROWS = list(make_rows())


def as_text(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows] if header else rows)
    return text.getvalue()


def train(content, *options, name="t.csv", output="out"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return muster("train", "--data", name, *SMALL, "--output", output, *options)


def model(folder="out"):
    return Path(folder, "model.safetensors").read_bytes()


def weights(folder="out"):
    data = model(folder)
    return data[8 + struct.unpack("<Q", data[:8])[0] :]


def preprocessing(folder="out"):
    data = model(folder)
    return json.loads(json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])["__metadata__"]["preprocessing"])


def metrics(folder="out"):
    return json.loads(Path(folder, "metrics.json").read_text())


def predictions(*options):
    return list(
        csv.DictReader(io.StringIO(succeeded(muster("predict", "--model", "out", "--device", "cpu", *options))))
    )
