"""The benchmark's naive ops, whose speed rests on many passes, against their plain meaning."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import as_tuple, assert_close
from opwright import _testing
from opwright._testing import Engine
from sampling import quick_every
from small_workloads import small
from workloads import ops
from workloads.users import user_workloads

WORKLOADS = {workload.name: workload for workload in user_workloads()}


@pytest.mark.parametrize("name", quick_every(3, WORKLOADS))
def test_values_and_gradients_on_any_number_of_threads(name):
    workload = small(WORKLOADS[name])
    problem, cotangent = workload.build()
    attributes = {**problem.numbers, **workload.attributes}

    def train(engine):
        op = ops.find(workload.op)
        results, pullback = _testing.vjp(engine, op, *problem.inputs.values(), **attributes)
        results = as_tuple(results)
        return [*results, *pullback(cotangent, *[None] * len(results[1:])).values()]

    ow.set_num_threads(1)
    alone = train(Engine.COMPILED)
    for actual, expected in zip(alone, train(Engine.INTERPRETER), strict=True):
        assert np.any(expected)
        assert_close(actual, expected)
    for threads in (2, 7):
        ow.set_num_threads(threads)
        for actual, expected in zip(train(Engine.COMPILED), alone, strict=True):
            assert_array_equal(actual, expected)
