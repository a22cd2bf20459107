"""Small data sets and jobs on them, whose weights every backend must arrive at."""

import random
import struct
from pathlib import Path

# The hidden layers are too wide for Muster's own small product. SGD keeps a difference in rounding small, where AdamW
# would blow it up wherever a gradient is nearly zero.
JOB = ["--hidden", "400,400", "--batch-size", "50", "--epochs", "2", "--optimizer", "sgd", "--warmup-steps", "5"]
TABULAR_JOB = ["--model", "tabular", *JOB[2:], "--hidden", "32", "--learning-rate", "0.01", "--patience", "0"]
# Rounding can flip a ReLU here and there. A step without the other ranks' gradients is off by a hundred times this.
TOLERANCE = 2e-4


def write_images(folder: Path) -> None:
    """IDX files of 4 noisy classes: 1,003 training rows and 200 test rows of 8 x 8 bytes."""
    folder.mkdir()
    noise = random.Random(1)
    for prefix, rows in (("train", 1003), ("t10k", 200)):
        labels = bytes(noise.randrange(4) for _ in range(rows))
        pixels = bytes(noise.randrange(200) + 55 * (at % 4 == label) for label in labels for at in range(64))
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, rows, 8, 8) + pixels)
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, rows) + labels)


def write_table(file: Path, rows: int, shops: int) -> None:
    """Two numbers, of which one has gaps, a few colours, that many shops, and a price that depends on them all."""
    noise = random.Random(2)
    lines = ["size,age,colour,shop,label"]
    for _ in range(rows):
        size, age, colour, shop = noise.random(), noise.random(), noise.randrange(4), noise.randrange(shops)
        price = 3 * size - age + colour + shop % 3 + noise.random()
        age_text = "" if noise.random() < 0.1 else f"{age:.3f}"
        lines.append(f"{size:.3f},{age_text},c{colour},s{shop},{price:.3f}")
    file.write_text("\n".join(lines) + "\n")
