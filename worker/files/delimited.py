"""CSV, TSV and their like."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from fenlei.articles import MAX_JOB_BYTES
from fenlei.files.opening import Text
from fenlei.files.rows import SAMPLE, Options, Row
from fenlei.files.tables import Record, find_header, is_name, read_table, short_side, usual_width

_SEPARATORS = ("\t", ",", ";", "|")
_TYPED = ("，", "；")  # Typed with a Chinese keyboard. They fill ordinary prose, so only a header vouches for them.

csv.field_size_limit(max(csv.field_size_limit(), MAX_JOB_BYTES))


def read_delimited(text: Text, options: Options, separator: str) -> Iterator[Row]:
    return read_table(text.path, _records(text.stream, separator), options, text, joint=separator)


def find_separator(head: str, chosen: Mapping[str, str], is_table: bool) -> str | None:
    """The separator that makes a table of this text. Unless `is_table` says it is one, prose gives None."""
    lines = [f"{line}\n" for line in head.split("\n")]
    samples = {mark: list(islice(_records(lines, mark), SAMPLE)) for mark in (*_SEPARATORS, *_TYPED)}
    samples = {mark: sample for mark, sample in samples.items() if sample}
    headers = {
        mark: header
        for mark, sample in samples.items()
        if (header := find_header(sample, chosen))
        and (header.roles > 1 or (mark not in _TYPED and (is_table or header.height == 0)))
    }
    if headers:
        return max(headers, key=lambda mark: (headers[mark], mark == ","))
    if "\t" in samples and short_side(samples["\t"]) is not None:
        return "\t"
    for mark in ",;":
        if mark in samples and _has_labels(samples[mark]):
            return mark
    shapes = {mark: usual_width(samples[mark]) for mark in _SEPARATORS if mark in samples}
    for mark in sorted(shapes, key=lambda mark: -shapes[mark][1]):
        (width, share), first = shapes[mark], samples[mark][0][1]
        # Prose has commas, and headlines have a bar, but neither has a header, or two tabs in every line.
        headed = all(map(is_name, first)) and len(samples[mark]) > 1 and (mark != "|" or width > 2)
        unlike_prose = headed or (mark == "\t" and width > 2)
        if width > 1 and (share > 0.5 if is_table or chosen else share > 0.9 and unlike_prose):
            return mark
    return "," if is_table else None


def _has_labels(sample: list[Record]) -> bool:
    """Whether every row has a number or one of a few words at one end, which prose with commas has not."""
    if (side := short_side(sample)) is None or any(len(cells) < 2 for _, cells in sample):
        return False
    labels = {cells[-side].strip() for _, cells in sample}
    return len(sample) > 3 and (2 * len(labels) <= len(sample) or all(map(str.isdecimal, labels)))


def _records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Many files are written with no quoting, so a quotation mark that opens no proper cell is just a character.

    The csv module would run on from such a mark and swallow the rows below. Here they are read again.
    """
    source, again, taken = iter(lines), deque[str](), list[str]()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(source, ""):
            taken.append(line)
            yield f"{bare}\n" if line.endswith((" \n", " ")) and (bare := line.rstrip()).endswith('"') else line

    number = 1
    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            cells = next(reader)
            proper = len(taken) == 1 or separator != "\t" or not _are_rows(taken, len(cells))
        except StopIteration:
            return
        except csv.Error:
            proper = False
        if not proper:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells = taken[0].rstrip("\n").split(separator)
            reader = csv.reader(feed(), reader.dialect)
        if any(map(str.strip, cells)):
            yield number, cells
        number += len(taken)
        taken.clear()


def _are_rows(lines: list[str], width: int) -> bool:
    """Whether the lines between two quotation marks are each a whole row, as they are when both marks are stray."""
    rows = [line.split("\t") for line in lines if line.strip()]
    return width > 1 and all(len(cells) == width and all(map(str.strip, cells)) for cells in rows)
