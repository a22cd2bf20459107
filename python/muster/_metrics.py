"""A worker's metrics, in the form that docs/metrics.md describes."""

from __future__ import annotations

import json
import os
import warnings
from typing import SupportsFloat, SupportsInt


def log_metrics(step: SupportsInt | None = None, **metrics: SupportsFloat | None) -> None:
    """Reports numbers, such as `loss=0.2`, to the platform. Outside Muster it does nothing.

    A value may be a tensor of one element. Every rank may call this, and the first rank's values are reported.
    """
    path = os.environ.get("MUSTER_METRICS")
    if not path:
        return
    record = metrics if step is None else {"step": int(step), **metrics}
    line = json.dumps(record, default=float) + "\n"
    try:
        # One unbuffered write, so that the lines of several threads or processes do not mix.
        with open(path, "ab", buffering=0) as file:
            file.write(line.encode())
    except OSError as error:
        # A metric is not worth the training.
        warnings.warn(f"muster: metrics are being lost: {error}", RuntimeWarning, stacklevel=2)
