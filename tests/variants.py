"""`./dev test` runs one real case of each feature. The costly further cases are variants, which `./dev soak` runs."""

import pytest
from harness import has_sanitizers

variant = pytest.mark.variant
full_size = pytest.mark.skipif(has_sanitizers(), reason="this much work takes the sanitizers too long")


def as_variants(*cases):
    return [pytest.param(*(case if isinstance(case, tuple) else (case,)), marks=variant) for case in cases]
