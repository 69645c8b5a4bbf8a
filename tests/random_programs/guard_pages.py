"""Arrays beside inaccessible pages, since no sanitizer sees what generated code reads."""

import ctypes
import mmap

import numpy as np

PAGE = mmap.PAGESIZE
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def guarded(array, at_start):
    """A read-only, row-major copy that starts, or else ends, at such a page."""
    length = -(-array.nbytes // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, length + 2 * PAGE), np.uint8)
    first = PAGE if at_start else PAGE + length - array.nbytes
    copy = memory[first : first + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    copy.flags.writeable = False
    assert _mprotect(memory.ctypes.data, len(memory), 0) == 0
    assert _mprotect(memory.ctypes.data + PAGE, length, mmap.PROT_READ) == 0
    return copy
