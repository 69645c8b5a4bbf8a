from __future__ import annotations

from typing import Any


class UnreplacedProductError(ValueError):
    """Under `replace_matmul`, an op holds a matrix product that cannot be replaced."""

    __module__ = "opwright"


class NoFormulaError(Exception):
    """A size is computed in a way that symbolic sizes cannot follow."""


class CompileError(Exception):
    """An op's text cannot be compiled. Its message has the place, the cause and a caret.

    Lines and columns count from 1, and are 0 where the fault has no place.
    """

    __module__ = "opwright"

    def __init__(
        self, message: str, file: str = "", line: int = 0, column: int = 0, cause: str = ""
    ) -> None:
        super().__init__(message)
        self.file = file
        self.line = line
        self.column = column
        self.cause = cause or message

    def __reduce__(self) -> tuple[Any, ...]:
        return CompileError, (str(self), self.file, self.line, self.column, self.cause)
