"""Tensors that PyTorch wraps for transforms which pass an `autograd.Function` by."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import _functorch
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch._subclasses.functional_tensor import FunctorchFunctionalizeAPI

Results = tuple[Any, ...]


def is_functionalising() -> bool:
    """Whether the innermost transform is `torch.func.functionalize`."""
    innermost = _functorch.peek_interpreter_stack()
    return innermost is not None and innermost.key() == _functorch.TransformType.Functionalize


def call_functionalised(call: Callable[..., Results], tensors: Sequence[Any]) -> Results:
    """An op writes to no tensor and gives no view, so the transform has nothing to change."""
    level = FunctorchFunctionalizeAPI(retrieve_current_functorch_interpreter())
    unwrapped = level.unwrap_tensors(tensors)
    with level.redispatch_to_next():
        results = call(*unwrapped)
    return tuple(level.wrap_tensors(results))


def call_with_views(
    call: Callable[[list[Any]], Sequence[Any]], tensors: Sequence[Any]
) -> list[Any]:
    """A lazy device has views only above functionalisation, and a kernel is called below it."""
    with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Functionalize, False):
        results = call([t if t.is_cpu else torch._to_functional_tensor(t) for t in tensors])
        for result in results:
            torch._sync(result)
    return [torch._from_functional_tensor(result) for result in results]


# True of the cotangents of `is_grads_batched=True`, which has an older `vmap` than `torch.func`.
is_gradient_batch = _functorch.is_legacy_batchedtensor


def call_on_gradient_batch(
    batched: Callable[[list[int]], Callable[..., Results]], tensors: Sequence[Any]
) -> Results:
    """`batched` gives the call that maps over a new first axis of some of the tensors."""
    torch._C._vmapmode_increment_nesting()
    level = torch._C._vmapmode_decrement_nesting()
    mapped = [i for i, tensor in enumerate(tensors) if is_gradient_batch(tensor)]
    unwrapped = list(tensors)
    for i in mapped:
        unwrapped[i] = torch._remove_batch_dim(tensors[i], level, 1, 0)
        if is_gradient_batch(unwrapped[i]):
            raise NotImplementedError("batches of gradients cannot nest; use `torch.func.jacrev`")
    return tuple(torch._add_batch_dim(result, 0, level) for result in batched(mapped)(*unwrapped))
