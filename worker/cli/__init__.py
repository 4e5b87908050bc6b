"""The `fenlei` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import logging
from typing import Any

import click

from fenlei.cli import learning, serving
from fenlei.cli.labelling import classify
from fenlei.model.errors import BrokenEngine, UsageError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UsageError, BrokenEngine) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, commands=[classify, *serving.COMMANDS, *learning.COMMANDS])
@click.version_option(package_name="fenlei")
def main() -> None:
    """Label Chinese news."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("fenlei").setLevel(logging.INFO)
