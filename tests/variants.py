"""`./dev test` runs one real case of each feature. The costly further cases are variants, which `./dev soak` runs."""

import pytest

variant = pytest.mark.variant


def as_variants(*cases):
    return [pytest.param(*(case if isinstance(case, tuple) else (case,)), marks=variant) for case in cases]
