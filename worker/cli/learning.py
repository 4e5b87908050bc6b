"""`fenlei train` and `fenlei evaluate`."""

import json
import logging
from dataclasses import asdict
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fenlei.cli.inputs import reads_files
from fenlei.settings import INFERENCE, Settings, options

if TYPE_CHECKING:
    from fenlei.files import Inputs

log = logging.getLogger(__name__)


@click.command()
@reads_files()
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="A new folder for the model."
)
@click.option("--epochs", type=click.IntRange(1), default=5, show_default=True, metavar="N")
@click.option("--encoder", metavar="NAME", help="Start the word vectors from this Hugging Face sentence encoder.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, metavar="N")
@options("device")
def train(inputs: "Inputs", out: Path, device: str, **recipe: Any) -> None:
    """Train a model on JSON Lines with `label`, and `text`, `title` or both."""
    from fenlei.model import bundle, training
    from fenlei.model.engine import find_device

    bundle.require_vacant(out)
    records = ((article.error or article.text, label) for article, label in inputs.labelled())
    bundle.save(training.train(records, training.Recipe(**recipe), find_device(device)), out)
    log.info("Saved the model in %s", out)


@click.command()
@reads_files()
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@options(*INFERENCE)
def evaluate(inputs: "Inputs", as_json: bool, **settings: Any) -> None:
    """Score a model on labelled JSON Lines."""
    from fenlei.classifier import Classifier
    from fenlei.model import evaluation

    classifier = Classifier.from_settings(Settings(**settings))
    rows, answers = tee(inputs.labelled())
    results = classifier.label(article for article, _ in rows)
    pairs = ((truth, result.get("label")) for result, (_, truth) in zip(results, answers, strict=True))
    scores = evaluation.evaluate(pairs, classifier.labeller.labels)
    if as_json:
        click.echo(json.dumps(asdict(scores)))
    else:
        click.echo(f"accuracy  {scores.accuracy:.2%}\nmacro-F1  {scores.macro_f1:.2%}")
        click.echo(f"articles  {scores.count:,}, of which {scores.errors:,} got an error")


COMMANDS = (train, evaluate)
