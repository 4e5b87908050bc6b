"""`fenlei classify`."""

import json
import sys
from collections import Counter
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from fenlei.cli.inputs import reads_files
from fenlei.settings import INFERENCE, Settings, options

if TYPE_CHECKING:
    from fenlei.files import Inputs


@click.command()
@reads_files(required=False)
@click.option("--text", multiple=True, help="An article, in place of files. Repeatable.")
@options(*INFERENCE)
def classify(inputs: "Inputs", text: tuple[str, ...], **settings: Any) -> None:
    """Label JSON Lines files, or standard input (-), with no Redis. Exits with 1 if any article is bad."""
    if bool(inputs.paths) == bool(text):
        raise click.UsageError("Give files, or -, or --text.")
    from fenlei.articles import read_article
    from fenlei.classifier import Classifier

    given = (read_article(value, str(position)) for position, value in enumerate(text))
    render = for_terminal if sys.stdout.isatty() else _as_json
    outcomes = Counter[bool]()
    for result in Classifier.from_settings(Settings(**settings)).label(chain(given, inputs.articles())):
        # Half an emoji has no UTF-8, and is written as the escape that JSON has for it.
        sys.stdout.buffer.write(f"{render(result)}\n".encode("utf-8", "backslashreplace"))
        outcomes["error" in result] += 1
    sys.stdout.flush()
    if outcomes[True]:
        raise click.ClickException(f"{outcomes[True]:,} of {outcomes.total():,} articles got an error")


def for_terminal(result: dict[str, Any]) -> str:
    name = repr(result["id"])[1:-1]  # So that no control character reaches the terminal.
    if error := result.get("error"):
        return f"{name}\t{error['code']}: {error['message']}"
    return f"{name}\t{result['label']}\t{result['score']:.2f}"


def _as_json(result: dict[str, Any]) -> str:
    return json.dumps(result, ensure_ascii=False)
