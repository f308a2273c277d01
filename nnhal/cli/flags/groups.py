"""Sharing several flags between commands."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Command = Callable[..., Any]
"""A command, or a group that has a group of its own."""


def flag_group(name: str, group: Callable[..., object]) -> Callable[[Command], Command]:
    """Give a command the flags of the function `group`, and its result as the parameter `name`.

    Typer has no way to share flags. It reads them from the signature, so that is what is changed.
    """
    flags = inspect.signature(group, eval_str=True).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_group(**given: Any) -> Any:
            result = group(**{flag: given.pop(flag) for flag in flags})
            return command(**given, **{name: result})

        parameters: list[inspect.Parameter] = []
        for own in inspect.signature(command, eval_str=True).parameters.values():
            parameters += flags.values() if own.name == name else [own]
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
        vars(with_group)["__signature__"] = inspect.Signature(parameters)
        with_group.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_group

    return decorate
