"""A worker's metrics, in the form that docs/metrics.md describes."""

from __future__ import annotations

import json
import os
import sys
import warnings
from typing import Mapping, SupportsFloat, SupportsInt


def own_rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return int(os.environ.get("RANK") or os.environ.get("OMPI_COMM_WORLD_RANK") or 0)


def rank_mark() -> dict[str, float]:
    """The ranks that a launcher or the program starts all inherit one file, so their lines say whose they are."""
    rank = own_rank()
    return {} if str(rank) == os.environ.get("MUSTER_RANK", "0") else {"muster_rank": rank}


def warn(text: str) -> None:
    """A metric is not worth the training."""
    warnings.warn(f"muster: {text}", RuntimeWarning, stacklevel=3)


def log_metrics(step: SupportsInt | None = None, **metrics: SupportsFloat | None) -> None:
    """Reports numbers, such as `loss=0.2`, to the platform. Outside Muster it does nothing.

    A value may be a tensor of one element. Every rank may call this, and each name is taken from the
    lowest rank that reports it.
    """
    if isinstance(step, Mapping):
        raise TypeError("log_metrics takes its metrics by name; write log_metrics(**metrics)")
    record: dict[str, float] = {} if step is None else {"step": int(step)}
    path = os.environ.get("MUSTER_METRICS")
    if not path:
        return
    for name, value in metrics.items():
        try:
            if value is not None:
                # PyTorch warns of a tensor that still has its gradient.
                record[name] = float(value.detach() if hasattr(value, "detach") else value)
        except (TypeError, ValueError, RuntimeError, OverflowError):
            warn(f"the metric {name!r} is skipped, since it is not one number")
    try:
        # One unbuffered write, so that the lines of several threads or processes do not mix.
        with open(path, "ab", buffering=0) as file:
            file.write(json.dumps({**rank_mark(), **record}).encode() + b"\n")
    except OSError as error:
        warn(f"metrics are being lost: {error}")
