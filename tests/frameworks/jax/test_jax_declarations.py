"""The build needs no jaxlib, so it declares the part of XLA's FFI that it uses."""

from pathlib import Path

import jax

from declarations import assert_declared_alike

HEADER = Path(jax.ffi.include_dir()) / "xla/ffi/api/c_api.h"
# Later releases have renamed it.
EXTENSION = "Extension_Base" if "Extension_Base" in HEADER.read_text() else "InternalExtension"
HEAD = "head.size=struct_size head.extensions=extension_start"
STRUCTURES = {
    ("Extension", EXTENSION): "size=struct_size kind=type next",
    ("Version", "Api_Version"): f"{HEAD} major=major_version minor=minor_version",
    ("Metadata", "Metadata"): "size=struct_size version=api_version traits",
    ("MetadataQuery", "Metadata_Extension"): "extension=extension_base metadata",
    ("Buffer", "Buffer"): f"{HEAD} element_type=dtype data rank sizes=dims",
    ("Buffers", "Args"): f"{HEAD} count=size kinds=types items=args",
    ("Buffers", "Rets"): f"{HEAD} count=size kinds=types items=rets",
    ("Text", "ByteSpan"): "characters=ptr length=len",
    ("Attributes", "Attrs"): f"{HEAD} count=size kinds=types names values=attrs",
    ("FailureRequest", "Error_Create_Args"): f"{HEAD} message code=errc",
    ("Disposal", "Error_Destroy_Args"): f"{HEAD} failure=error",
    ("TaskRequest", "ThreadPool_Schedule_Args"): f"{HEAD} context=ctx task data",
    ("ThreadCountQuery", "ThreadPool_NumThreads_Args"): f"{HEAD} context=ctx count=num_threads",
    ("Api", "Api"): f"""
        {HEAD} version=api_version create_failure=XLA_FFI_Error_Create
        dispose_failure=XLA_FFI_Error_Destroy register_handler=XLA_FFI_Handler_Register
        schedule=XLA_FFI_ThreadPool_Schedule count_threads=XLA_FFI_ThreadPool_NumThreads
    """,
    ("CallFrame", "CallFrame"): f"""
        {HEAD} api context=ctx stage operands=args results=rets attributes=attrs
    """,
}
CONSTANTS = {
    "kMetadataExtension": "Extension_Metadata",
    "kExecuteStage": "ExecutionStage_EXECUTE",
    "kBufferKind": "ArgType_BUFFER",
    "kStringKind": "AttrType_STRING",
    "Code::InvalidArgument": "Error_Code_INVALID_ARGUMENT",
    "Code::ResourceExhausted": "Error_Code_RESOURCE_EXHAUSTED",
    "Code::Internal": "Error_Code_INTERNAL",
}


def test_our_declarations_match_the_header_of_xla():
    assert_declared_alike(
        "xla/ffi.h",
        "opwright::xla",
        HEADER,
        {(ours, f"XLA_FFI_{theirs}"): members for (ours, theirs), members in STRUCTURES.items()},
        {ours: f"theirs::XLA_FFI_{theirs}" for ours, theirs in CONSTANTS.items()}
        | {"kMajorVersion": "XLA_FFI_API_MAJOR"},
    )
