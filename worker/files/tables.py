"""Rows of cells, from CSV or a worksheet: where the header is, or what the columns are when there is none."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import median

from fenlei.files.columns import Columns, roles_in, settle_columns
from fenlei.files.opening import UNDECODED, Text, open_file
from fenlei.files.rows import SAMPLE, Options, Row, bad_row, label_name
from fenlei.model.errors import BadArticle, UsageError

CLASS_FILE = "class.txt"
_HEADER_WITHIN = 20  # Rows of titles and notes that may stand above a header.
_NAME_LENGTH = 60
_SHORT_NAME_LENGTH = 8  # In Chinese, shorter than a headline.
_LABEL_LENGTH = 24
_MANY = 50  # So many values with no repeat are ids, and not labels.

Record = tuple[int, list[str]]  # The line that it starts on, and its cells. Blank rows aren't records.


@dataclass(frozen=True, order=True)
class Header:
    """Ordered by how sure it is."""

    has_text: bool
    roles: int
    width: int
    height: int  # Minus its index, so that the first of equals is the greatest.


def find_header(sample: Sequence[Record], chosen: Mapping[str, str]) -> Header | None:
    """The early row that names the most roles."""
    found = []
    for index, (_, cells) in enumerate(sample[:_HEADER_WITHIN]):
        if max(map(len, cells)) <= _NAME_LENGTH and (roles := roles_in(cells, chosen)):
            header = Header(bool(roles & {"text", "title"}), len(roles), _width(cells), -index)
            # One name alone may be a value, as the label 新闻 is, or a caption above the real header.
            if header.roles > 1 or _stands_out(cells, sample, index, header.has_text):
                found.append(header)
    return max(found, default=None)


def _stands_out(cells: list[str], sample: Sequence[Record], index: int, has_text: bool) -> bool:
    width = _width(cells)
    if index and not (has_text and all(_width(above) < max(width, 2) for _, above in sample[:index])):
        return False
    return width != 2 or all(cell.isascii() or len(cell.strip()) <= _SHORT_NAME_LENGTH for cell in cells)


def short_side(sample: Sequence[Record]) -> int | None:
    """Whether labels come first (0) or last (1), if most rows are a label and a text."""
    rows = [[cell.strip() for cell in cells[: _width(cells)]] for _, cells in sample]
    pairs = [cells for cells in rows if len(cells) > 1 and cells[0]]
    if 2 * sum(len(cells) == 2 for cells in pairs) <= len(rows):
        return None
    first, last = (median(len(cells[side]) for cells in pairs) for side in (0, -1))
    if all(cells[-1].isdecimal() for cells in pairs) and not all(cells[0].isdecimal() for cells in pairs):
        return 1
    return int(last < first) if min(first, last) <= _LABEL_LENGTH else None


def usual_width(sample: Sequence[Record]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    width, count = Counter(_width(cells) for _, cells in sample).most_common(1)[0]
    return width, count / len(sample)


def read_table(
    file: str, records: Iterator[Record], options: Options, text: Text | None = None, joint: str = " "
) -> Iterator[Row]:
    """`joint` puts a text together again where an unquoted separator can only have been part of it."""
    sample = list(islice(records, SAMPLE))
    if not sample:
        return
    chosen = options.columns
    if header := find_header(sample, chosen):
        spellings, sample = sample[-header.height][1], sample[1 - header.height :]
        spellings = [name.strip() for name in spellings[: _width(spellings)]]
        chosen = _with_only_choice(spellings, chosen, sample)
    elif text and any(UNDECODED in cell for cell in sample[0][1]) and short_side(sample) is None:
        raise UsageError(f"{file}, line {sample[0][0]}: {text.undecodable.message}")
    elif chosen and all(name.isdecimal() for name in chosen.values()):
        spellings = [""] * max(_width(cells) for _, cells in sample)
    elif not chosen and (side := short_side(sample)) is not None and not _has_names(sample, 1 - side):
        yield from _pairs(file, sample, records, side, text, joint)
        return
    elif not chosen and usual_width(sample)[0] == 1:
        spellings = ["text"]
    else:
        width = usual_width(sample)[0]
        spellings = next(cells[:width] for _, cells in sample if _width(cells) == width)
        sample = []  # No name is known, so what follows stops the run and lists these.

    names = _unique(spellings)
    columns = settle_columns(file, names, chosen, [dict(zip(names, c, strict=False)) for _, c in sample], spellings)
    first = spellings[0]
    for line, cells in chain(sample, records):
        if cells[0].strip(" \ufeff") == first and [cell.strip(" \ufeff") for cell in cells[: len(names)]] == spellings:
            continue  # The header again, where two files were joined.
        if len(names) == 1:
            cells = [joint.join(cells[: _width(cells)])]
        row = columns.row(dict(zip(names, cells, strict=False)), file, line)
        if len(cells) > len(names) and _width(cells) > len(names):
            message = f"it has {_width(cells)} cells for {len(names)} columns; is a quotation mark missing?"
            row.article.text, row.article.error = "", BadArticle("invalid_article", message)
            row.label = row.article.error
        yield text.spoil(row) if text and UNDECODED in "".join(cells) else row


def _pairs(
    file: str, sample: list[Record], records: Iterator[Record], side: int, text: Text | None, joint: str
) -> Iterator[Row]:
    shorts = [cells[-side].strip() for _, cells in sample]
    are_ids = side == 0 and len(set(shorts)) == len(shorts) >= _MANY and "".join(shorts).isascii()
    role = "id" if are_ids else "label"
    columns, classes = Columns(text="text", **{role: role}), _classes(file)
    for line, cells in chain(sample, records):
        cells = cells[: max(_width(cells), 2)]
        if len(cells) == 1:
            row = bad_row(file, line, f"it has one cell, where other rows have the {role} and the text")
        else:
            short, rest = (cells[-1], cells[:-1]) if side else (cells[0], cells[1:])
            if classes and not are_ids and (number := label_name(short) or "").isdecimal():
                short = classes.get(number, short)
                unnamed = number not in classes
            else:
                unnamed = False
            row = columns.row({role: short, "text": joint.join(rest)}, file, line)
            if unnamed:
                row.label = BadArticle("invalid_article", f"{CLASS_FILE} names classes 0 to {len(classes) - 1} only")
        yield text.spoil(row) if text and UNDECODED in "".join(cells) else row


def _classes(file: str) -> dict[str, str]:
    """The name of each class number, counted from 0."""
    path = Path(file).parent / CLASS_FILE
    if not Path(file).is_file() or not path.is_file():
        return {}
    with open_file(str(path)) as opened:
        text = opened.text(None)
        names = [line.strip() for line in text.stream if line.strip()]
    if UNDECODED in "".join(names):
        raise UsageError(f"{path} has bytes that aren't {text.encoding}; save it as UTF-8")
    return {str(number): name for number, name in enumerate(names)}


def _with_only_choice(names: Sequence[str], chosen: Mapping[str, str], sample: Sequence[Record]) -> Mapping[str, str]:
    """In `label,review`, only one column can be the text."""
    unknown = [name for name in names if name and not roles_in([name], chosen)]
    if len(unknown) == 1 and not {"text", "title"} & (roles_in(names, chosen) | set(chosen)):
        at = names.index(unknown[0])
        if not "".join(cell for _, cells in sample for cell in cells[at : at + 1]).isascii():
            return {**chosen, "text": unknown[0]}
    return chosen


def is_name(cell: str) -> bool:
    """Whether this is too short to be an article."""
    return len(cell.strip()) <= (20 if cell.isascii() else 4)


def _has_names(sample: Sequence[Record], column: int) -> bool:
    """Whether the first of these pairs is a header with unknown names, going by the column of texts."""
    first, *rest = (cells[column] for _, cells in sample if _width(cells) > 1)
    return bool(rest) and is_name(first) and (first.isascii() or median(map(len, rest)) > 2 * len(first))


def _unique(spellings: Sequence[str]) -> list[str]:
    names: list[str] = []
    for number, name in enumerate(spellings, 1):
        names.append(name if name and name not in names else f"{name or 'column'} {number}")
    return names


def _width(cells: Sequence[str]) -> int:
    """How many cells there are, without the blank ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width
