"""Excel's xlsx."""

import logging
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from typing import IO, Any

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from fenlei.files.rows import SAMPLE, Options, Row
from fenlei.files.tables import Record, find_header, read_table
from fenlei.model.errors import UsageError

log = logging.getLogger(__name__)

warnings.filterwarnings("ignore", module="openpyxl")  # It warns of styles and extensions that it wouldn't save.


def read_workbook(path: str, stream: IO[bytes], options: Options) -> Iterator[Row]:
    try:
        book = load_workbook(stream, read_only=True, data_only=True)
    except Exception as error:  # Damaged archives raise almost anything.
        raise UsageError(f"can't read {path} as an xlsx workbook ({error}); if it is an archive, unpack it") from error
    for sheet in _sheets(path, book.worksheets, options):
        name = f"{path}, sheet {sheet.title}" if len(book.worksheets) > 1 else path
        yield from read_table(name, _records(path, sheet), options)


def _sheets(path: str, sheets: list[Any], options: Options) -> list[Any]:
    """The one that was asked for, or else every visible one that has a text column, or else the only one in use."""
    if options.sheet is not None:
        if asked := [sheet for sheet in sheets if sheet.title == options.sheet]:
            return asked
        raise UsageError(f"{path} has no sheet {options.sheet}. The sheets are: {_titles(sheets)}")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    samples = {sheet: sample for sheet in visible if (sample := list(islice(_records(path, sheet), SAMPLE)))}
    if len(samples) < 2:
        return list(samples)
    headers = {sheet: find_header(sample, options.columns) for sheet, sample in samples.items()}
    tables = [sheet for sheet, header in headers.items() if header and header.has_text]
    if not tables:
        raise UsageError(f"{path}: choose a sheet with --sheet. The sheets are: {_titles(list(samples))}")
    if others := [sheet for sheet in samples if sheet not in tables]:
        log.warning("Sheets of %s with no text column are left out: %s", path, _titles(others))
    return tables


def _records(path: str, sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would hide rows.
    try:
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [_shown(cell) for cell in row]
            if any(map(str.strip, cells)):
                yield number, cells
    except Exception as error:
        raise UsageError(f"can't read {path}: sheet {sheet.title} is damaged ({error})") from error


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if type(value) in (int, float) and value % 1 == 0:
        zeros = cell.number_format or ""  # The format 000 shows 7 as 007.
        return str(int(value)).zfill(0 if zeros.strip("0") else len(zeros))
    return "" if value is None else str(value)


def _titles(sheets: list[Any]) -> str:
    return ", ".join(sheet.title for sheet in sheets)
