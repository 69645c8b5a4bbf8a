"""A StableHLO module that runs an op's native kernel from inside XLA, on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

Type: TypeAlias = tuple[str, Sequence[int | None]]

_ELEMENTS = {
    "bool": "i1",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "uint8": "ui8",
    "uint16": "ui16",
    "uint32": "ui32",
    "uint64": "ui64",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
}


def custom_call_module(
    name: str, text: str, operands: Sequence[Type], results: Sequence[Type], has_side_effect: bool
) -> str:
    """`main` takes the operands, and then for each result an int8 tensor of `(*its shape, 0)`."""
    # XLA names the instruction, and so its events in a trace, after its location.
    label = _escaped(f"opwright_{name}")
    carriers: list[Type] = [("int8", [*shape, 0]) for _, shape in results]
    shapes: list[Type] = [("int32", [len(shape)]) for _, shape in results]
    operand_names = [f"%operand{i}" for i in range(len(operands))]
    names = [*operand_names, *(f"%carrier{i}" for i in range(len(results)))]
    parameters = ", ".join(
        f"{name}: {_tensor(type_)}" for name, type_ in zip(names, [*operands, *carriers])
    )
    arguments = ", ".join([*operand_names, *(f"%shape{i}" for i in range(len(results)))])
    outputs = ", ".join(f"%result{i}" for i in range(len(results)))
    positions = list(range(len(operands), len(names)))
    measures = "\n".join(line for i, type_ in enumerate(carriers) for line in _measure(i, type_))
    return f"""
        module attributes {{jax.uses_shape_polymorphism = true}} {{
          func.func public @main({parameters}) -> ({_tensors(results)}) {{
            {measures}
            {outputs} = stablehlo.custom_call @opwright_call({arguments}) {{
              api_version = 4 : i32,
              backend_config = {{op = "{_escaped(text)}"}},
              has_side_effect = {str(has_side_effect).lower()},
              indices_of_shape_operands = dense<{positions}> : tensor<{len(results)}xi64>,
              operand_layouts = [{_layouts([*operands, *shapes])}],
              result_layouts = [{_layouts(results)}]
            }} : ({_tensors([*operands, *shapes])}) -> ({_tensors(results)}) loc("{label}")
            return {outputs} : {_tensors(results)}
          }}
        }}
    """


def _measure(index: int, carrier: Type) -> list[str]:
    """Defines a result's shape from its carrier."""
    rank = len(carrier[1]) - 1
    if rank == 0:
        return [f"%shape{index} = stablehlo.constant dense<> : tensor<0xi32>"]
    parts = [f"%part{index}_{axis}" for axis in range(rank)]
    lines = []
    for axis, part in enumerate(parts):
        size = f"%size{index}_{axis}"
        lines += [
            f"{size} = stablehlo.get_dimension_size %carrier{index}, dim = {axis}"
            f" : ({_tensor(carrier)}) -> tensor<i32>",
            f"{part} = stablehlo.reshape {size} : (tensor<i32>) -> tensor<1xi32>",
        ]
    types = ", ".join(["tensor<1xi32>"] * rank)
    joined = f"stablehlo.concatenate {', '.join(parts)}, dim = 0 : ({types}) -> tensor<{rank}xi32>"
    return [*lines, f"%shape{index} = {joined}"]


def _tensor(type_: Type) -> str:
    sizes = "".join("?x" if size is None else f"{size}x" for size in type_[1])
    return f"tensor<{sizes}{_ELEMENTS[type_[0]]}>"


def _tensors(types: Sequence[Type]) -> str:
    return ", ".join(map(_tensor, types))


def _layouts(types: Sequence[Type]) -> str:
    """Row-major, which XLA writes from the fastest axis to the slowest."""
    orders = [list(reversed(range(len(shape)))) for _, shape in types]
    return ", ".join(f"dense<{order or ''}> : tensor<{len(order)}xindex>" for order in orders)


def _escaped(text: str) -> str:
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"
        for byte in text.encode()
    )
