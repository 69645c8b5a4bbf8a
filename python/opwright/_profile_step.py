"""A row of a profile."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Step:
    """One step of a kernel, with the line whose result it makes."""

    backward: bool
    name: str
    file: str
    line: int
    seconds: float
    bytes: float
    """The least that it must move to and from memory."""
    operations: float
    """On floats. Those in loops whose bounds come from data are not counted."""
    of_limit: float
    """The time that the machine needs for its bytes or, if longer, its operations, over its own."""
    # The whole text that the line is in, and its number there.
    _text: str = field(repr=False)
    _text_line: int = field(repr=False)

    @property
    def source(self) -> str:
        return self._text.split("\n")[self._text_line - 1].strip()
