"""Compares trained models weight by weight."""

import json
import math
import struct
from array import array
from pathlib import Path

MODEL = "model.safetensors"


def read_weights(folder: Path | str) -> "array[float]":
    """All tensors of the model in that folder, one after another."""
    content = Path(folder, MODEL).read_bytes()
    (header_bytes,) = struct.unpack_from("<Q", content)
    header = json.loads(content[8 : 8 + header_bytes])
    data = content[8 + header_bytes :]
    weights = array("f")
    for name in sorted(header.keys() - {"__metadata__"}):
        begin, end = header[name]["data_offsets"]
        weights.frombytes(data[begin:end])
    return weights


def largest_difference(first: Path | str, second: Path | str) -> float:
    """Infinite if a weight is NaN, so that no tolerance lets it pass."""
    differences = [abs(a - b) for a, b in zip(read_weights(first), read_weights(second), strict=True)]
    return math.inf if any(map(math.isnan, differences)) else max(differences)
