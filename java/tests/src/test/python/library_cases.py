"""Prints, as JSON, a call of each library op with the results and gradients that Python gives."""

import base64
import inspect
import json
import sys
import zlib

import numpy as np

import opwright as ow
from comparison import as_tuple, is_float, normal
from library_calls import arrays_in, call_of
from opwright import ops


def case_of(name):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    op, (arguments, attributes) = getattr(ops, name), call_of(name, rng, 5, 7, 9)
    results = as_tuple(op(*arguments, **attributes))
    case = dict(name=name, arguments=arguments, attributes=attributes, results=results)
    if not any(map(is_float, results)) or not any(map(is_float, arrays_in(arguments))):
        return case | dict(cotangents=[], gradients=[])
    cotangents = [normal(rng, *r.shape, dtype=r.dtype) if is_float(r) else None for r in results]
    by_name = ow.vjp(op, *arguments, **attributes)[1](*cotangents)
    gradients = arrays_in([by_name.get(key) for key in inspect.signature(op).parameters])
    return case | dict(cotangents=cotangents, gradients=gradients)


def encoded(array):
    data = base64.b64encode(array.tobytes()).decode()
    return dict(dtype=array.dtype.name, shape=array.shape, bytes=data)


json.dump([case_of(name) for name in ops.__all__], sys.stdout, default=encoded)
