"""JSON Lines, JSON arrays, and the objects that `jq` prints one after another.

The standard library parses, since orjson and yajl refuse or alter a document that holds half an emoji.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from fenlei.articles import MAX_JOB_BYTES, read_article
from fenlei.files.columns import Columns, find_columns, require_chosen, roles_in, settle_columns
from fenlei.files.opening import UNDECODED, Text
from fenlei.files.rows import SAMPLE, Options, Row, bad_row, first_lines, text_row
from fenlei.model.errors import BadArticle, UsageError

_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)  # pandas writes a missing value as NaN.
_DOCUMENT = re.compile(r'\s*(\[\s*[{"\]]|\{\s*\n|\{.*[\[{]\s*\n\s*[{"])')
_LINE = re.compile(r'\s*(\{\s*".*|".*\\.*"\s*$)')
_BETWEEN = re.compile(r"[\s,\ufeff]*")
_BLOCK = 2**18

Value = tuple[int, Any, bool]  # Its line, itself or why it isn't JSON, and whether all its bytes decoded.


def looks_like_json(head: str) -> bool:
    lines = first_lines(head)
    objects = sum(bool(_LINE.match(line)) for line in lines)
    return bool(_DOCUMENT.match(head)) or (objects > 0 and 2 * objects >= len(lines)) or head.lstrip().startswith('{"')


def read_json(text: Text, options: Options) -> Iterator[Row]:
    values = _document(text) if _DOCUMENT.match(text.head) else _lines(text)
    sample, cut_short = list[Value](), list[UsageError]()
    try:
        sample.extend(islice(values, SAMPLE))
    except UsageError as error:  # The rows above the damage still count.
        cut_short.append(error)
    if len(sample) == 1:
        sample = _unwrapped(sample[0], options)
    objects = [value for _, value, decoded in sample[:SAMPLE] if isinstance(value, dict) and decoded]
    _check_columns(text, objects, options)

    @lru_cache(256)
    def columns_of(names: tuple[str, ...]) -> Columns:
        return find_columns(names, options.columns)

    for line, value, decoded in chain(sample, values):
        if isinstance(value, dict):
            try:
                row = columns_of(tuple(value)).row(value, text.path, line)
            except BadArticle as error:
                row = Row(read_article(value, ""), text.path, line, value.get("label"), value)
                row.article.text, row.article.error = "", error
                value.pop("id", None)
        elif isinstance(value, Exception):
            row = bad_row(text.path, line, f"it is not JSON: {getattr(value, 'msg', value)}")
        else:
            row = text_row(value, text.path, line)
        yield row if decoded else text.spoil(row)
    if cut_short:
        raise cut_short[0]


def _check_columns(text: Text, objects: list[dict[str, Any]], options: Options) -> None:
    """One odd object is a bad row, but if none of the first has a clear text, the run stops."""
    names = list(dict.fromkeys(chain.from_iterable(objects)))
    if not names:
        return
    require_chosen(text.path, names, options.columns)
    for value in objects:
        with suppress(BadArticle):
            if find_columns(list(value), options.columns).text:
                return
    settle_columns(text.path, names, options.columns, objects)


def _lines(text: Text) -> Iterator[Value]:
    for number, line in enumerate(text.stream, 1):
        if line := line.strip(" \t\n,\ufeff\u3000"):
            try:
                value = _DECODER.decode(line)
            except (ValueError, RecursionError) as error:
                value = error
            yield number, value, UNDECODED not in line


def _document(text: Text) -> Iterator[Value]:
    """The values in top-level arrays and outside them, one at a time. Nothing marks where to go on after damage."""
    buffer, at, line, in_array, ended = "", 0, 1, False, False
    while True:
        start = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
        line, at = line + buffer.count("\n", at, start), start
        if buffer.startswith("]" if in_array else "[", at):
            in_array, at = not in_array, at + 1
            continue
        if ended and at == len(buffer):
            if in_array:
                raise UsageError(f"{text.path} ends inside its array, so it may have been cut short")
            return
        try:
            value, end = _DECODER.raw_decode(buffer, at)
            if ended or end < len(buffer) - 2:  # A number may go on in the next block.
                yield line, value, buffer.find(UNDECODED, at, end) < 0
                line, at = line + buffer.count("\n", at, end), end
                continue
        except (ValueError, RecursionError) as error:
            if ended or len(buffer) - at > MAX_JOB_BYTES:
                line += buffer.count("\n", at, getattr(error, "pos", at))
                cause = getattr(error, "msg", error) if ended else "a value is damaged, or is over 64 MB"
                raise UsageError(f"{text.path}, line {line}: the JSON can't be read from here on: {cause}") from None
        more = text.stream.read(max(_BLOCK, len(buffer) - at))
        buffer, at, ended = buffer[at:] + more, 0, not more


def _unwrapped(only: Value, options: Options) -> list[Value]:
    """Exports and API replies hold their rows in an object, as in {"RECORDS": [...]}, which may have a title."""
    line, value, decoded = only
    members = value.values() if isinstance(value, dict) else ()
    lists = [member for member in members if isinstance(member, list) and member and isinstance(member[0], dict)]
    if len(lists) != 1:
        return [only]
    outer, inner = (roles_in(names, options.columns) & {"text", "title"} for names in (value, lists[0][0]))
    if "text" in outer or (outer and not inner):
        return [only]
    return [(line, item, decoded or UNDECODED not in json.dumps(item, ensure_ascii=False)) for item in lists[0]]
