"""Debian's DLPack is older than 1.0, so the build declares the structures. PyTorch has a header."""

from pathlib import Path

import pytest
import torch

from declarations import assert_declared_alike

HEADER = Path(torch.__file__).parent / "include/ATen/dlpack.h"
MANAGED = "tensor=dl_tensor context=manager_ctx release=deleter"
STRUCTURES = {
    ("Tensor", "DLTensor"): """
        data device_kind=device.device_type device_index=device.device_id rank=ndim
        type_code=dtype.code bits=dtype.bits lanes=dtype.lanes sizes=shape strides byte_offset
    """,
    ("ManagedTensor", "DLManagedTensor"): MANAGED,
    ("VersionedTensor", "DLManagedTensorVersioned"): f"""
        major=version.major minor=version.minor flags {MANAGED}
    """,
}
CONSTANTS = {"kMajorVersion": "DLPACK_MAJOR_VERSION", "kReadOnly": "DLPACK_FLAG_BITMASK_READ_ONLY"}


@pytest.mark.skipif("Versioned" not in HEADER.read_text(), reason="its DLPack is older than 1.0")
def test_our_declarations_match_the_header_of_dlpack():
    assert_declared_alike("arrays/dlpack.h", "opwright::dlpack", HEADER, STRUCTURES, CONSTANTS)
