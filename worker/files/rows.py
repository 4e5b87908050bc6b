"""What every reader is given, and what it yields."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from fenlei.articles import Article, is_missing, read_article
from fenlei.model.errors import BadArticle

SAMPLE = 100  # How many rows a file's layout is judged by.
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True)
class Options:
    """What the user said about the files. Whatever is None is found from each file."""

    input_format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # From a role, such as "text", to a name or a number.


@dataclass(slots=True)
class Row:
    article: Article  # Its id is empty if the row has none.
    file: str
    line: int | None
    label: Any = None  # As written, or a BadArticle that says why the row's label is unusable.
    cells: Mapping[str, Any] = field(default_factory=dict)  # The user's columns, other than the id.
    read: tuple[str, ...] = ()  # Those of them that went into the article.
    named: bool = False  # Whether the id is the row's own, and not its position.

    @property
    def place(self) -> str:
        return self.file if self.line is None else f"{self.file}, line {self.line}"


def text_row(text: object, file: str, line: int | None, default_id: str = "") -> Row:
    return Row(read_article(text, default_id), file, line, None, {"text": text}, ("text",))


def given_rows(texts: Iterable[str]) -> Iterator[Row]:
    """Articles from the command line."""
    return (text_row(text, "", None, str(position)) for position, text in enumerate(texts))


def bad_row(file: str, line: int | None, message: str, code: str = "invalid_article") -> Row:
    return Row(Article("", error=BadArticle(code, message)), file, line)


def label_name(value: object) -> str | None:
    """A spreadsheet or a data frame turns the label 3 into 3.0, and people leave spaces round it."""
    if is_missing(value) or not isinstance(value, str | int | float):
        return None
    name = str(value).strip()
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(name)) else name or None


def first_lines(head: str) -> list[str]:
    return [line for line in head.split("\n", SAMPLE)[:SAMPLE] if line.strip()]
