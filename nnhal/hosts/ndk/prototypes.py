"""C prototypes, with what the bridge must know of their pointers.

A parameter is written as in C, and then:

    `const T* items[count]`  an array whose length is the parameter `count`
    `T* result!`             receives what the handler returns
    a trailing `?`           may be NULL; an array may only if it is empty
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

PREFIX = "ANeuralNetworks"

_LINE_LENGTH = 100
_PARAMETER = re.compile(r"(?P<type>.+) (?P<name>\w+)(?:\[(?P<count>\w+)\])?(?P<mark>[?!]?)")


@dataclass(frozen=True)
class Parameter:
    type: str
    name: str
    count: str | None
    nullable: bool
    is_result: bool

    @classmethod
    def parse(cls, text: str) -> Parameter:
        match = _PARAMETER.fullmatch(text)
        assert match, text
        # The table leaves out the prefix of the NDK's own types.
        c_type = re.sub(r"\b(?!AHardware)(?=[A-Z])", PREFIX, match["type"])
        mark = match["mark"]
        return cls(c_type, match["name"], match["count"], mark == "?", mark == "!")

    @property
    def base(self) -> str:
        """The type without `const` and stars."""
        return re.sub(r"const|[* ]", "", self.type)

    @property
    def is_pointer(self) -> bool:
        return "*" in self.type


@dataclass(frozen=True)
class Function:
    short_name: str
    prototype: str
    handler: Callable[..., Any]
    """Takes the parameters other than counts and the result."""
    returns: str = "int"
    """`int` is a result code. Another type is the handler's own value."""
    result_on_error: int | None = None
    prefix: str = PREFIX

    @property
    def name(self) -> str:
        return self.prefix + self.short_name

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(Parameter.parse(text) for text in self.prototype.split(", ") if text)

    @property
    def declaration(self) -> str:
        parameters = [f"{p.type} {p.name}" for p in self.parameters] or ["void"]
        one_line = f"{self.returns} {self.name}({', '.join(parameters)})"
        if len(one_line) < _LINE_LENGTH:
            return one_line
        return f"{self.returns} {self.name}(\n        " + ",\n        ".join(parameters) + ")"


@dataclass(frozen=True)
class ResultWithCode:
    """From a handler that has a result, and yet does not return NO_ERROR."""

    value: object
    code: int
