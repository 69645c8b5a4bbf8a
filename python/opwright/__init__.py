"""Write a tensor op as the loops from its paper; get a fast kernel and its gradients."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from opwright import _progress, lang
from opwright._derivatives import Pullback, RowSparse, jvp, vjp
from opwright._errors import CompileError, UnreplacedProductError
from opwright._exporters import extend_on_import
from opwright._gradient_check import check_gradients
from opwright._hooks import MatmulScope, ProductCall, override, replace_matmul
from opwright._op import Module, Op, adjoint, op, parse
from opwright._profile import Profile
from opwright._report import Product, Report
from opwright._runtime import Stats, empty_pool, get_num_threads, set_num_threads, stats

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "MatmulScope",
    "Module",
    "Op",
    "Product",
    "ProductCall",
    "Profile",
    "Pullback",
    "Report",
    "RowSparse",
    "Stats",
    "UnreplacedProductError",
    "adjoint",
    "check_gradients",
    "empty_pool",
    "get_num_threads",
    "jvp",
    "lang",
    "op",
    "ops",
    "override",
    "parse",
    "replace_matmul",
    "set_num_threads",
    "stats",
    "vjp",
]

if TYPE_CHECKING:
    from opwright import ops
else:

    def __getattr__(name):
        if name == "ops":
            return importlib.import_module("opwright.ops")
        raise AttributeError(f"module 'opwright' has no attribute {name!r}")


_progress.show_progress()
extend_on_import("torch.onnx._internal.exporter._torchlib.ops", "opwright.torch._onnx")
