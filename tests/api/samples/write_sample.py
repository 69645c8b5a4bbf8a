"""Stores the library's ops as a framework does, with a call of each: `write_sample.py FILE`.

Their texts use most of the language, and stand for the ops in users' saved models. So the samples
beside this file are never rewritten. A release that adds to the language adds one.
"""

import json
import lzma
import re
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

from comparison import is_float, normal
from host_ops import bind, quantise_by
from library_calls import call_of
from opwright import ops


def described(array):
    return array.dtype.name, array.shape, array.ravel().tolist()


rng, sample = np.random.default_rng(0), {}
calls = [(getattr(ops, name), *call_of(name, rng, 2, 3, 2)) for name in ops.__all__]
for op, arguments, attributes in [*calls, (quantise_by, (3 * normal(rng, 9), 0.5), {})]:
    bound, operands = bind(op, *arguments, **attributes)
    forms = {"value": (bound, operands)}
    results = bound.run(operands)
    sources = [i for i, operand in enumerate(operands) if is_float(operand) and operand.ndim]
    if sources and is_float(results[0]):
        seed = normal(rng, *results[0].shape)
        forms["gradient"] = bound.adjoint(sources, [0]), [*operands, seed]
    for form, (stored, given) in forms.items():
        # An origin holds the path of a file on this machine.
        text = re.sub(r"^origin .*\n", "", stored.text, flags=re.MULTILINE)
        sample[f"{op.__name__} {form}"] = {
            "text": text,
            "operands": [described(array) for array in given],
            "results": [described(array) for array in stored.run(given)],
        }
Path(sys.argv[1]).write_bytes(lzma.compress(json.dumps(sample).encode()))
