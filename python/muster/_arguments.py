"""Arguments that survive any SDK and any shell. core/platform/packed_args.cpp unpacks them."""

from __future__ import annotations

import base64
import json
import os
from typing import Sequence


def as_plain_data(value: object) -> object:
    """What JSON should hold in place of a path, or of NumPy's and PyTorch's numbers and arrays."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    # Its str() may be a placeholder that a platform would fill in, and the platform cannot see it in here.
    raise TypeError(f"Muster takes text, numbers, paths, lists and dicts, but not a {type(value).__name__}")


def pack_args(arguments: Sequence[object]) -> str:
    """Returns one word that `muster run` expands into these arguments.

    Nested lists are spliced in, and a dict becomes one argument of JSON.
    """
    if not isinstance(arguments, (list, tuple)):
        raise TypeError(f"pack_args takes a list such as ['--epochs', 3], and not a {type(arguments).__name__}")
    text = json.dumps(arguments, default=as_plain_data, allow_nan=False, ensure_ascii=False)
    return "muster-args:" + base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")
