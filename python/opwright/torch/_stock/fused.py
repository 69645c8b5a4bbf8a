"""Keeps PyTorch from fusing attention and recurrent layers into ops that hide their products.

Its switches are the whole process's, so they stay off until the last thread is done.
"""

from __future__ import annotations

import contextlib
import threading

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

_lock = threading.RLock()
_holders = 0
_restorers = contextlib.ExitStack()


def forbid() -> None:
    global _holders
    with _lock:
        _holders += 1
        if _holders > 1:
            return
        _restorers.enter_context(sdpa_kernel(SDPBackend.MATH))
        for is_on, switch in (
            (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
            (torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled),
            (torch._C._get_cudnn_enabled, torch._C._set_cudnn_enabled),
        ):
            _restorers.callback(switch, is_on())
            switch(False)


def allow() -> None:
    """Undoes one `forbid`."""
    global _holders
    with _lock:
        _holders -= 1
        if _holders == 0:
            _restorers.close()
