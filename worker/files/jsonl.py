"""JSON Lines, compressed or not."""

import json
import lzma
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from xopen import xopen

from fenlei.articles import Article, read_article
from fenlei.model.errors import BadArticle, UsageError


def read_articles(paths: Iterable[str]) -> Iterator[Article]:
    """An article for each row. One that isn't JSON is a bad article, and the rest go on."""
    for position, (place, row) in enumerate(_rows(paths)):
        if isinstance(row, ValueError):
            yield Article(str(position), error=BadArticle("invalid_article", f"{place} is not JSON: {row}"))
        else:
            yield read_article(row, str(position))


def read_labelled(paths: Iterable[str]) -> Iterator[tuple[Article, str]]:
    """Each row's article and label. A row without a label would skew the outcome, so it stops the run."""
    for position, (place, row) in enumerate(_rows(paths)):
        if isinstance(row, ValueError):
            raise UsageError(f"{place} is not JSON: {row}")
        label = row.get("label") if isinstance(row, Mapping) else None
        if not isinstance(label, str | int) or not str(label).strip():
            raise UsageError(f"{place} needs a `label`, which is a string or an integer")
        yield read_article(row, str(position)), str(label).strip()


def _rows(paths: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Where each row is, and its value or why it has none."""
    for path in paths:
        try:
            with xopen(path, "rb", threads=0) as lines:
                for number, line in enumerate(lines, 1):
                    if line.strip():
                        yield f"{path}, line {number},", _parse(line)
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise UsageError(f"can't read {path}: {getattr(error, 'strerror', None) or error}") from error


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line.decode("utf-8-sig", "surrogatepass"))
    except UnicodeDecodeError:
        return ValueError("it is not UTF-8")
    except (ValueError, RecursionError) as error:
        return ValueError(getattr(error, "msg", error))
