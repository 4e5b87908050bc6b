"""The arguments and options of every command that reads files."""

import functools
from collections.abc import Callable
from typing import Any

import click


def reads_files(required: bool = True) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command PATHS and the options for reading them, which it receives together as `inputs`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.argument("paths", nargs=-1, required=required, type=click.Path(exists=True, allow_dash=True))
        @functools.wraps(command)
        def with_inputs(paths: tuple[str, ...], **others: Any) -> Any:
            from fenlei.files import Inputs

            return command(inputs=Inputs(paths), **others)

        return with_inputs

    return decorate
