"""A small data set and a job on it, whose weights every backend must arrive at."""

import random
import struct
from pathlib import Path

# The hidden layers are too wide for Muster's own small product. SGD keeps a difference in rounding small, where AdamW
# would blow it up wherever a gradient is nearly zero.
JOB = ["--hidden", "400,400", "--batch-size", "50", "--epochs", "2", "--optimizer", "sgd", "--warmup-steps", "5"]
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
