"""Divides the cases of a test between `./dev test` and `./dev soak`. Together they run all."""

import pytest


def quick_if(condition):
    """A decorator that otherwise leaves a test to `./dev soak`."""
    return (lambda test: test) if condition else pytest.mark.soak


def quick_every(step, cases, first=0):
    """Cases for `parametrize`, of which all but every `step`th are left to `./dev soak`.

    A tuple holds the values of several parameters. Tests of one list should differ in `first`.
    """
    rows = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [
        pytest.param(*row, marks=() if i % step == first else pytest.mark.soak)
        for i, row in enumerate(rows)
    ]
