"""Going on from an output file that an interrupted run left. The file is its own record of progress."""

import csv
import json
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

from fenlei.articles import Article
from fenlei.files.output import OURS, as_cell
from fenlei.files.rows import Row
from fenlei.model.errors import UsageError

_RECHECKED = 16
_SCORE_TOLERANCE = 0.02  # Room for a run that was begun on another device.


@dataclass(frozen=True)
class _Written:
    id: str
    score: float | None
    model: str | None
    error_code: str | None


@dataclass
class Earlier:
    header: list[str] = field(default_factory=list)
    outcomes: Counter[str | None] = field(default_factory=Counter)  # By error code, with None for a label.


def resume(
    out: IO[bytes],
    as_csv: bool,
    rows: Iterator[Row],
    model: str,
    label: Callable[[Iterable[Article]], Iterable[Mapping[str, Any]]],
) -> Earlier:
    """Take from `rows` those that `out` has, and cut off any half-written row. Nothing is cut unless all agrees."""
    earlier, end, last = Earlier(), 0, deque[tuple[Row, float]](maxlen=_RECHECKED)
    out.seek(0)
    for record in _csv_records(out) if as_csv else (line for line in out if line.endswith(b"\n")):
        end += len(record)
        try:
            written = _from_csv(record, earlier) if as_csv else _from_json(record)
        except (ValueError, KeyError, TypeError, csv.Error):
            raise _refusal(out, f"it is not {'CSV' if as_csv else 'JSON Lines'} that fenlei wrote") from None
        if written is None:
            continue
        if (row := next(rows, None)) is None:
            raise _refusal(out, "it has more rows than the input")
        expected = as_cell(row.article.id).encode("utf-8", "backslashreplace").decode() if as_csv else row.article.id
        if written.id != expected:
            raise _refusal(out, f"it has the id {written.id!r} where {row.place} has {expected!r}")
        if written.model and written.model != model:
            raise _refusal(out, f"it was begun with the model {written.model}, and this is {model}")
        earlier.outcomes[written.error_code] += 1
        if written.score is not None:
            last.append((row, written.score))

    out.seek(end)
    start = b"\xef\xbb\xbf" + ",".join(OURS).encode() if as_csv else b'{"id"'
    if not end and not start.startswith(out.read(len(start))):
        raise _refusal(out, "fenlei did not write it")
    # Ids that are positions would match any input, so see that the last rows still get their scores.
    for (row, score), result in zip(last, label(row.article for row, _ in last), strict=True):
        if abs(result.get("score", math.inf) - score) > _SCORE_TOLERANCE:
            raise _refusal(out, f"its result for {row.place} is of another article, so the input has changed")
    out.truncate(end)
    out.seek(end)
    return earlier


def _csv_records(lines: Iterable[bytes]) -> Iterator[bytes]:
    """A record is whole at a line end that is outside quotation marks."""
    parts, quotes = [], 0
    for line in lines:
        parts.append(line)
        quotes += line.count(b'"')
        if quotes % 2 == 0 and line.endswith(b"\n"):
            yield b"".join(parts)
            parts.clear()


def _from_csv(record: bytes, earlier: Earlier) -> _Written | None:
    cells = next(csv.reader([record.decode("utf-8" if earlier.header else "utf-8-sig")]))
    if not earlier.header:
        if tuple(cells[: len(OURS)]) != OURS:
            raise ValueError
        earlier.header = cells
        return None
    name, _, score, error, model = cells[: len(OURS)]
    return _Written(name, float(score) if score else None, model, error.partition(":")[0] or None)


def _from_json(record: bytes) -> _Written:
    result = json.loads(record)
    if "error" in result:
        return _Written(result["id"], None, None, result["error"]["code"])
    return _Written(result["id"], float(result["score"]), result["model"], None)


def _refusal(out: IO[bytes], cause: str) -> UsageError:
    return UsageError(f"can't resume {out.name}: {cause}. To start again, use --overwrite in place of --resume")
