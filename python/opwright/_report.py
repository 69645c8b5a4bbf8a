"""What `replace_matmul` has replaced."""

from __future__ import annotations

import os
from typing import NamedTuple

from opwright import _core


class Product(NamedTuple):
    """`batch` products of a `rows` by `inner` matrix and an `inner` by `columns` one."""

    op: str
    place: str
    """The file and line of the sum."""
    backward: bool
    """Whether it belongs to a derivative."""
    batch: int
    rows: int
    inner: int
    columns: int
    runs: int
    """How often it ran."""

    @property
    def multiply_adds(self) -> int:
        """Over all its runs."""
        return self.runs * self.batch * self.rows * self.inner * self.columns


class Report:
    """The products that have gone through a function so far. It grows as they run."""

    __module__ = "opwright"

    def __init__(self) -> None:
        self._core = _core.Report()

    @property
    def products(self) -> list[Product]:
        """In the order in which they first ran."""
        return [Product(*entry) for entry in self._core.entries()]

    @property
    def multiply_adds(self) -> int:
        return sum(product.multiply_adds for product in self.products)

    @property
    def forward_multiply_adds(self) -> int:
        return sum(product.multiply_adds for product in self.products if not product.backward)

    @property
    def backward_multiply_adds(self) -> int:
        return sum(product.multiply_adds for product in self.products if product.backward)

    @property
    def unreplaced(self) -> dict[str, str]:
        """The ops that `allow` let run with a product unreplaced, each with the reason."""
        return self._core.unreplaced()

    def clear(self) -> None:
        self._core.clear()

    def __repr__(self) -> str:
        return f"<opwright.Report of {self.multiply_adds:,} multiply-adds>"

    def __str__(self) -> str:
        products = self.products
        rows = [
            ("op", "place", "pass", "product", "runs", "multiply-adds"),
            *map(_cells, products),
            ("total", "", "", "", "", f"{sum(p.multiply_adds for p in products):,}"),
        ]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = [
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<<>>", widths))
            for row in rows
        ]
        missed = [f"not replaced: {op}, as {reason}" for op, reason in self.unreplaced.items()]
        return "\n".join(lines + missed)


def _cells(p: Product) -> tuple[str, ...]:
    batch = f"{p.batch} x " if p.batch != 1 else ""
    return (
        p.op,
        os.path.basename(p.place),
        "backward" if p.backward else "forward",
        f"{batch}[{p.rows}, {p.inner}] @ [{p.inner}, {p.columns}]",
        str(p.runs),
        f"{p.multiply_adds:,}",
    )
