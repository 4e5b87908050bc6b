"""Users' files."""

from collections.abc import Iterator
from dataclasses import dataclass

from fenlei.articles import Article
from fenlei.files.jsonl import read_articles, read_labelled


@dataclass(frozen=True)
class Inputs:
    """The files that a command was given, and how to read them."""

    paths: tuple[str, ...]

    def articles(self) -> Iterator[Article]:
        return read_articles(self.paths)

    def labelled(self) -> Iterator[tuple[Article, str]]:
        return read_labelled(self.paths)
