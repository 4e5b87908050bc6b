"""A folder of articles or of data files, and a folder for each class."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fenlei.files.formats import DATA_SUFFIXES, read_file
from fenlei.files.opening import open_file, suffix
from fenlei.files.rows import Options, Row, bad_row
from fenlei.files.tables import CLASS_FILE
from fenlei.model.errors import UsageError

_CLUTTER = re.compile(r"\..*|~\$.*|__macosx|thumbs\.db|desktop\.ini|(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)
_NUMBER = re.compile(r"([0-9]+)")
_DATA_BYTES = 2**16  # Few articles are longer, so a longer .txt file is looked into for rows.


def read_folder(folder: str, options: Options, one_of_many: bool) -> Iterator[Row]:
    """A row with no label takes the name of its subfolder, or of `folder` itself if the shell expanded `news/*`."""
    root, whole = Path(folder), replace(options, input_format=options.input_format or "article")
    has_classes = (root / CLASS_FILE).is_file()
    for path in _walk(root, frozenset()):
        top, *below = path.parts[len(root.parts) :]
        label = top.strip() if below else root.resolve().name if one_of_many else None
        if suffix(path.name) in DATA_SUFFIXES or (not below and _may_be_data(path, options, has_classes)):
            rows = _data(path, options)
        else:
            rows = _article(path, whole)
        for row in rows:
            if row.label is None and label:
                row.label, row.cells = label, {"folder": label, **row.cells}
            yield row


def _may_be_data(path: Path, options: Options, has_classes: bool) -> bool:
    if suffix(path.name) not in (".txt", ""):
        return False
    with suppress(UsageError), open_file(str(path)) as file:  # If it can't be read, it becomes a bad article.
        lines = [line.strip() for line in file.text(options.encoding).head.split("\n") if line.strip()]
        marked = sum("\t" in line or "__label__" in line for line in lines)
        return has_classes or len(file.head) > _DATA_BYTES or (len(lines) > 1 and marked > 0.9 * len(lines))
    return False


def _data(path: Path, options: Options) -> Iterator[Row]:
    with open_file(str(path)) as file:
        yield from read_file(file, options, prose="article")


def _article(path: Path, options: Options) -> Iterator[Row]:
    """One file that can't be read is one bad row."""
    try:
        yield from _data(path, options)
    except UsageError as error:
        row = bad_row(str(path), None, str(error).replace(str(path), "it", 1))
        row.article.id = str(path)
        yield row


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Files in an order that is the same on every machine, with 2.txt before 10.txt. Links are followed."""
    if (real := folder.resolve()) in above:
        return
    try:
        names = [name for name in os.listdir(folder) if not _CLUTTER.fullmatch(name) and name != CLASS_FILE]  # noqa: PTH208
    except OSError as error:
        raise UsageError(f"can't read {folder}: {error.strerror}") from error
    for name in sorted(names, key=lambda name: (_NUMBER.sub(lambda digits: digits[0].zfill(20), name), name)):
        path = folder / name
        if path.is_dir():
            yield from _walk(path, above | {real})
        elif path.is_file() or not path.exists():  # A broken link is reported, and a pipe or a socket is no article.
            yield path
