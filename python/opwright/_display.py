"""How ops, explanations and profiles look in a notebook.

Text inherits the page's colour, and accents are mixed with it, so that any theme serves. Styles are
inline, since notebooks strip style sheets from the outputs that they do not trust.
"""

from __future__ import annotations

import ast
import inspect
import io
import keyword
import re
import tokenize
from collections.abc import Sequence
from html import escape
from typing import Any

from opwright._profile_step import Step

_CODE = (
    "margin:0;padding:0;font-family:var(--jp-code-font-family,monospace);font-size:13px;"
    "line-height:1.4;white-space:pre-wrap;overflow-wrap:anywhere;word-break:normal;"
    "color:inherit;background:none"
)
_BOX = "border:1px solid #8886;border-radius:4px;padding:8px 12px;text-align:left"
_MUTED = "opacity:0.75"
_BOLD = "font-weight:bold"


def _tinted(colour: str) -> str:
    return f"color:color-mix(in srgb,{colour} 65%,currentColor)"


_BLUE, _GREEN, _ORANGE = _tinted("#2f81f7"), _tinted("#2da44e"), _tinted("#e8710a")
_WARNING = "background:#f0a00030;box-shadow:-4px 0 #e8710a"


def _span(text: str, style: str) -> str:
    return f'<span style="{style}">{escape(text)}</span>' if style else escape(text)


def _code(html: str) -> str:
    return f'<pre style="{_CODE}">{html}</pre>'


def _section(title: str, body: str, *, is_open: bool) -> str:
    summary = f'<summary style="cursor:pointer;display:list-item">{title}</summary>'
    return f'<details{" open" * is_open} style="margin:4px 0">{summary}{body}</details>'


class Explanation(str):
    """What `op.explain` gives: a `str` that a notebook shows with a section for each pass."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        parts = []
        for section in re.split(r"\n(?=\S)", self.rstrip("\n")):
            title, *lines = section.split("\n")
            if title.startswith("warning:"):
                parts.append(_code(_span(section, _WARNING)))
                continue
            body = _code("\n".join(map(_hanging, lines)))
            parts.append(_section(_span(title, _BOLD), body, is_open=True))
        return f'<div style="{_BOX}">{"".join(parts)}</div>'

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def _hanging(line: str) -> str:
    """A line that wraps goes on to the right of where it began."""
    indent = len(line) - len(line.lstrip(" |")) + 4
    style = f"display:inline-block;padding-left:{indent}ch;text-indent:-{indent}ch"
    return f'<span style="{style}">{_span(line, _style_of_line(line))}</span>'


def _style_of_line(line: str) -> str:
    text = line.lstrip()
    if text.startswith("warning:"):
        return _WARNING
    if text.startswith("|"):
        return _MUTED
    if re.search(r"\b(scalar|serial), as\b", text):
        return _ORANGE
    return f"{_BOLD};{_BLUE}" if text.startswith(("stage ", "kernel ")) else ""


def op_as_html(name: str, signature: inspect.Signature, doc: str | None, source: str | None) -> str:
    """The op's own function, and folded away, the whole text with what it uses."""
    title = f"<div>{_span('opwright.Op', _MUTED)} {_span(name, _BOLD)}</div>"
    function = None if source is None else _function_in(source, name)
    if function is None:
        parts = [
            _code(escape(f"{name}{signature}")),
            _code(_span(inspect.cleandoc(doc or ""), _GREEN)),
        ]
    else:
        parts = [_code(_highlighted(function))]
    if source is not None:
        summary = _span("The source, with all that it uses", _MUTED)
        parts.append(_section(summary, _code(_highlighted(source)), is_open=False))
    return f'<div style="{_BOX}">{title}{"".join(parts)}</div>'


def profile_as_html(summary: str, steps: Sequence[Step], seconds: float) -> str:
    """Each function that takes time, with a bar beside each line: forward, and then backward."""
    key = f"{_span('■ forward', _BLUE)} {_span('■ backward', _ORANGE)}"
    parts = [f"<div>{_span(summary, _BOLD)} {key}</div>"]
    for text in dict.fromkeys(step._text for step in steps):
        by_line: dict[int, list[Step]] = {}
        for step in steps:
            if step._text == text:
                by_line.setdefault(step._text_line, []).append(step)
        lines = text.split("\n")
        rows = [
            _timed_line(lines[n - 1], by_line.get(n, []), seconds)
            for n in _lines_around(text, set(by_line))
        ]
        parts.append(f'<div style="margin-top:6px">{"".join(rows)}</div>')
    return f'<div style="{_BOX}">{"".join(parts)}</div>'


def _lines_around(text: str, timed: set[int]) -> list[int]:
    """Those of the functions that have a timed line."""
    try:
        spans = [range(node.lineno, (node.end_lineno or 0) + 1) for node in ast.parse(text).body]
    except (SyntaxError, ValueError, RecursionError):
        spans = []
    return sorted(timed.union(*(span for span in spans if not timed.isdisjoint(span))))


def _timed_line(line: str, steps: Sequence[Step], seconds: float) -> str:
    times = [sum(s.seconds for s in steps if s.backward == backward) for backward in (False, True)]
    bars = "".join(
        f'<span style="width:{time / seconds:.1%};background:{colour}"></span>'
        for time, colour in zip(times, ("#2f81f7", "#e8710a"))
    )
    details = "\n".join(
        f"{s.name}: {1e3 * s.seconds:.3f} ms, {s.bytes / 2**20:.1f} MiB, "
        f"{s.of_limit:.0%} of the limit"
        for s in steps
    )
    figure = f"{1e3 * sum(times):.3f} ms" if steps else ""
    return (
        f'<div title="{escape(details)}" style="display:flex;gap:8px">'
        f'<span style="{_CODE};{_MUTED};flex:0 0 11ch;text-align:right">{figure}</span>'
        f'<span style="display:flex;flex:0 0 120px;height:12px;margin-top:3px">{bars}</span>'
        f"{_code(_highlighted(line) or ' ')}</div>"
    )


def _function_in(source: str, name: str) -> str | None:
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):  # opwright takes later Pythons' syntax too.
        return None
    found = [node for node in statements if isinstance(node, ast.FunctionDef) and node.name == name]
    return ast.get_source_segment(source, found[-1]) if found else None


def _highlighted(source: str) -> str:
    starts = [0, 0, *(match.end() for match in re.finditer("\n", source))]
    parts, done = [], 0
    try:
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if style := _style_of_token(token):
                start, end = (starts[row] + column for row, column in (token.start, token.end))
                parts += [escape(source[done:start]), _span(source[start:end], style)]
                done = end
    except (SyntaxError, tokenize.TokenError):
        pass
    return "".join([*parts, escape(source[done:])])


def _style_of_token(token: tokenize.TokenInfo) -> str:
    if token.type == tokenize.NAME and keyword.iskeyword(token.string):
        return f"{_BOLD};{_BLUE}"
    styles = {tokenize.STRING: _GREEN, tokenize.COMMENT: _MUTED, tokenize.NUMBER: _ORANGE}
    return styles.get(token.type, "")
