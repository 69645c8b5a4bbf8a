"""Hands LiteRT's converter and tf2onnx a graph that they can convert.

Both take a function that was traced or saved earlier, and neither lets a library add a pass. A
graph could hold the decomposition from the start, but then every trace would pay for it. So we wrap
the two functions that such a graph goes through. Neither changes one that has no call of ours.
"""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import graph_pb2
from tensorflow.python.framework import convert_to_constants
from tensorflow.python.saved_model import loader_impl

from opwright.tensorflow._decomposed import call_for_litert
from opwright.tensorflow._node import call_kernel
from opwright.tensorflow._rewriting import replace_calls


def _wrap_freezing(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Converters freeze a graph with its control flow kept whole. TensorFlow would still take our
    choice of route apart, into nodes that no converter reads, so here the kernel replaces it."""

    @functools.wraps(original)
    def keep_control_flow(graph_def: Any) -> Any:
        copy = original(graph_def)
        replace_calls(copy, None, call_kernel, strict=False)
        return copy

    return keep_control_flow


def _wrap_litert(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def convert(
        model_flags: Any,
        conversion_flags: Any,
        input_data_str: Any = None,
        *more: Any,
        **named: Any,
    ) -> Any:
        with contextlib.ExitStack() as stack:
            if model_flags.saved_model_dir:
                stack.enter_context(_decomposed_folder(model_flags, conversion_flags))
            elif not model_flags.use_hlo_import and b"pwright" in (input_data_str or b""):
                graph_def = graph_pb2.GraphDef.FromString(input_data_str)
                _decompose(graph_def, model_flags.output_arrays, conversion_flags)
                input_data_str = graph_def.SerializeToString()
            return original(model_flags, conversion_flags, input_data_str, *more, **named)

    return convert


def _decompose(graph_def: Any, outputs: Any, conversion_flags: Any) -> bool:
    def decomposed(bound: Any, operands: Any, _: Any) -> list[tf.Tensor]:
        results, has_infinity = call_for_litert(bound, operands)
        if has_infinity and hasattr(conversion_flags, "canonicalizing_inf_as_min_max_float"):
            conversion_flags.canonicalizing_inf_as_min_max_float = False
        return results

    return replace_calls(graph_def, outputs, decomposed, strict=True)


@contextlib.contextmanager
def _decomposed_folder(model_flags: Any, conversion_flags: Any) -> Iterator[None]:
    """Points the flags at a copy of their saved model, in which the ops are decomposed."""
    source, keys = model_flags.saved_model_dir, model_flags.saved_model_exported_names
    saved, has_calls = loader_impl.parse_saved_model(source), False
    for meta_graph in saved.meta_graphs:
        signatures = [s for key, s in meta_graph.signature_def.items() if key in keys or not keys]
        outputs = [output.name for signature in signatures for output in signature.outputs.values()]
        has_calls |= _decompose(meta_graph.graph_def, outputs, conversion_flags)
    if not has_calls:
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        for part in (tf.saved_model.VARIABLES_DIRECTORY, tf.saved_model.ASSETS_DIRECTORY, "debug"):
            _share(tf.io.gfile.join(source, part), os.path.join(folder, part))
        with open(os.path.join(folder, tf.saved_model.SAVED_MODEL_FILENAME_PB), "wb") as file:
            file.write(saved.SerializeToString())
        model_flags.saved_model_dir = folder
        try:
            yield
        finally:
            model_flags.saved_model_dir = source


def _share(source: str, place: str) -> None:
    if os.path.isdir(source):
        os.symlink(os.path.abspath(source), place)
    elif tf.io.gfile.isdir(source):
        os.mkdir(place)
        for name in tf.io.gfile.listdir(source):
            tf.io.gfile.copy(tf.io.gfile.join(source, name), os.path.join(place, name))


convert_to_constants.disable_lower_using_switch_merge = _wrap_freezing(
    convert_to_constants.disable_lower_using_switch_merge
)
# TensorFlow means to give up its copy of the converter.
with contextlib.suppress(ImportError):
    from tensorflow.lite.python import convert as _litert

    _litert.convert = _wrap_litert(_litert.convert)
