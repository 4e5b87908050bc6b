"""A folder of articles or of data files, and a folder for each class."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fenlei.files.formats import DATA_SUFFIXES, read_file
from fenlei.files.json_values import looks_like_json
from fenlei.files.opening import File, open_file, suffix
from fenlei.files.rows import Options, Row, bad_row, first_lines
from fenlei.files.tables import CLASS_FILE
from fenlei.model.errors import UsageError

_CLUTTER = re.compile(r"\..*|~\$.*|__macosx|thumbs\.db|desktop\.ini|(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)
_NUMBER = re.compile(r"([0-9]+)")
_SIGNS_OF_ROWS = re.compile(rb"[\t_{]")
_DATA_BYTES = 2**16  # Few articles are longer, so a longer .txt file is looked into for rows.


def read_folder(folder: str, options: Options, one_of_many: bool) -> Iterator[Row]:
    """A row with no label takes the name of its subfolder, or of `folder` itself if the shell expanded `news/*`."""
    root = Path(folder)
    has_classes = (root / CLASS_FILE).is_file()
    for path in _walk(root, frozenset()):
        top, *below = path.parts[len(root.parts) :]
        label = top.strip() if below else root.resolve().name if one_of_many else None
        for row in _read("./-" if path == Path("-") else str(path), options, not below, has_classes):
            if row.label is None and label:
                row.label, row.cells = label, {"folder": label, **row.cells}
            yield row


def _read(path: str, options: Options, at_top: bool, has_classes: bool) -> Iterator[Row]:
    """An article that can't be read is one bad row, but a file of data is an error."""
    kind = suffix(path)
    is_data = kind in DATA_SUFFIXES
    try:
        with open_file(path) as file:
            is_data = is_data or (at_top and kind in (".txt", "") and _may_be_data(file, options, has_classes))
            form = options.input_format or (None if is_data else "article")
            yield from read_file(file, replace(options, input_format=form), prose="article")
    except UsageError as error:
        if is_data:
            raise
        row = bad_row(path, None, str(error).replace(path, "it", 1))
        row.article.id = path
        yield row


def _may_be_data(file: File, options: Options, has_classes: bool) -> bool:
    likely = has_classes or len(file.head) > _DATA_BYTES
    if not likely and not _SIGNS_OF_ROWS.search(file.head):  # Most articles, and decoding is the slow part.
        return False
    try:
        head = replace(file, stream=io.BytesIO(file.head)).text(options.encoding).head
    except UsageError:  # A workbook, which is known by its content, or else a bad article.
        return False
    lines = first_lines(head)
    marked = sum("\t" in line.strip() or "__label__" in line for line in lines)
    return likely or looks_like_json(head) or (len(lines) > 1 and marked > 0.9 * len(lines))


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
