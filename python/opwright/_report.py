"""What `replace_matmul` has replaced."""

from __future__ import annotations

import html
import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from opwright import _core

Side: TypeAlias = Literal["a", "b"]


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
    layer: str = ""
    """The path of its layer in a stock model."""
    weight: Side | None = None
    """The operand that is one of that model's weights."""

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
    def layers(self) -> dict[str, int]:
        """The multiply-adds of each layer of a stock model, by its path."""
        totals: dict[str, int] = {}
        for product in self.products:
            totals[product.layer] = totals.get(product.layer, 0) + product.multiply_adds
        return totals

    @property
    def unreplaced(self) -> dict[str, str]:
        """The ops that `allow` let run with a product unreplaced, each with the reason."""
        return self._core.unreplaced()

    def clear(self) -> None:
        self._core.clear()

    def __repr__(self) -> str:
        return f"<opwright.Report of {self.multiply_adds:,} multiply-adds>"

    def __str__(self) -> str:
        rows = _table(_grouped(self.products))
        widths = [max(map(len, column)) for column in zip(*rows)]
        sides = [">" if heading in _NUMBERS else "<" for heading in rows[0]]
        lines = [
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths))
            for row in rows
        ]
        return "\n".join([*map(str.rstrip, lines), *self._notes()])

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """For IPython in a terminal."""
        printer.text(str(self))

    def _repr_html_(self) -> str:
        """It sets no colour for text or background, so that it follows the notebook's theme."""
        groups = _grouped(self.products)
        headings, *rows, total = _table(groups)
        work = [sum(product.multiply_adds for product in group) for group in groups]
        body = [_html_row("td", headings, row, part / max(work)) for row, part in zip(rows, work)]
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        return (
            '<div style="overflow-x:auto"><table style="border-collapse:collapse;'
            'color:inherit;font-variant-numeric:tabular-nums">'
            f"<thead>{_html_row('th', headings, headings)}</thead><tbody>{''.join(body)}</tbody>"
            f"<tfoot>{_html_row('th', headings, total)}</tfoot></table></div>{notes}"
        )

    def _notes(self) -> list[str]:
        return [_printable(f"not replaced: {op}, as {why}") for op, why in self.unreplaced.items()]


_MOST_SHAPES = 4
_NUMBERS = ("runs", "multiply-adds", "share")


def _grouped(products: Sequence[Product]) -> list[list[Product]]:
    """The products of each row. Those of a layer share one if they have many shapes, as when text
    is generated."""
    alike: dict[Any, list[Product]] = {}
    for p in products:
        alike.setdefault((p.layer, _op_of(p), p.backward, p.weight) if p.layer else p, []).append(p)
    rows = []
    for group in alike.values():
        rows += [group] if len(group) > _MOST_SHAPES else [[product] for product in group]
    return rows


def _op_of(product: Product) -> str:
    """A framework's scopes follow the op's name, and say what the layer says."""
    return product.op.partition(" ")[0] if product.layer else product.op


def _table(groups: Sequence[list[Product]]) -> list[list[str]]:
    """The headings, a row for each group, and the total."""
    total = sum(product.multiply_adds for group in groups for product in group)
    headings = ["op", "place", "pass", "product", "runs", "multiply-adds"]
    if any(group[0].layer or group[0].weight for group in groups):
        # The place would be a line of the library's op that stands for the framework's.
        headings = ["layer", "op", "pass", "product", "weight", *_NUMBERS]
    rows = [_cells(group, total) for group in groups]
    rows.append({headings[0]: "total", "multiply-adds": f"{total:,}"})
    return [headings, *([_printable(row.get(name, "")) for name in headings] for row in rows)]


def _cells(group: list[Product], total: int) -> dict[str, str]:
    first, work = group[0], sum(product.multiply_adds for product in group)
    batch, rows, inner, columns = (
        f"{min(sizes)}..{max(sizes)}" if len(set(sizes)) > 1 else str(sizes[0])
        for sizes in zip(*((p.batch, p.rows, p.inner, p.columns) for p in group))
    )
    shapes = f"[{rows}, {inner}] @ [{inner}, {columns}]"
    return {
        "layer": first.layer or "(model)",
        "op": _op_of(first),
        "place": os.path.basename(first.place),
        "pass": "backward" if first.backward else "forward",
        "product": shapes if batch == "1" else f"{batch} x {shapes}",
        "weight": first.weight or "",
        "runs": f"{sum(product.runs for product in group):,}",
        "multiply-adds": f"{work:,}",
        "share": f"{work / total:.1%}",
    }


def _printable(text: str) -> str:
    """A layer's name may hold anything, such as a terminal's escape sequences."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _html_row(tag: str, headings: list[str], cells: list[str], bar: float = 0) -> str:
    def cell(heading: str, text: str) -> str:
        side = "right" if heading in _NUMBERS else "left"
        style = f"padding:.2em .7em;white-space:nowrap;text-align:{side}"
        if tag == "th":
            style += ";border-block:1px solid #8888"
        elif heading == "multiply-adds":
            style += f";background:linear-gradient(to left,#4a90d966 {bar:.1%},#0000 {bar:.1%})"
        return f'<{tag} style="{style}">{html.escape(text)}</{tag}>'

    return f"<tr>{''.join(map(cell, headings, cells))}</tr>"
