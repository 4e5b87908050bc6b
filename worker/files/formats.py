"""Which reader a file needs. Its content says more than its name, which a pipe lacks and people get wrong."""

from collections.abc import Iterator

from fenlei.files.delimited import find_separator, read_delimited
from fenlei.files.json_values import looks_like_json, read_json
from fenlei.files.opening import File, Text, suffix
from fenlei.files.plain import looks_like_fasttext, read_fasttext, read_lines, read_whole
from fenlei.files.rows import Options, Row
from fenlei.model.errors import UsageError

_JSON = (".json", ".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv")
DATA_SUFFIXES = (*_JSON, *_TABLES, ".xlsx", ".xlsm", ".xls", ".parquet")
_PAGES = (".html", ".htm", ".shtml")


def read_file(file: File, options: Options, prose: str = "lines") -> Iterator[Row]:
    """`prose` is the format of text that has no structure."""
    if file.head.startswith(b"PK\x03\x04"):
        from fenlei.files.workbooks import read_workbook

        with file.seekable() as stream:
            yield from read_workbook(file.path, stream, options)
    elif file.head.startswith(b"PAR1"):
        from fenlei.files.parquet import read_parquet

        with file.seekable() as stream:
            yield from read_parquet(file.path, stream, options)
    elif file.head.startswith(b"\xd0\xcf\x11\xe0"):
        raise UsageError(f"{file.path} is an old or password-protected Office file; save it as xlsx or CSV")
    else:
        yield from _read_text(file.text(options.encoding), options, prose)


def _read_text(text: Text, options: Options, prose: str) -> Iterator[Row]:
    form = options.input_format or ("csv" if options.separator else _format(text))
    if form in ("csv", None):
        is_table = form == "csv" or suffix(text.path) in _TABLES
        if separator := options.separator or find_separator(text.head, options.columns, is_table):
            return read_delimited(text, options, separator)
        if options.columns and prose == "lines" and text.head.strip():
            raise UsageError(f"{text.path} has no columns to choose from; if it is a table, pass --separator")
    match form or prose:
        case "json":
            return read_json(text, options)
        case "fasttext":
            return read_fasttext(text)
        case "article":
            return iter([read_whole(text)])
    return read_lines(text, asked=form == "lines")


def _format(text: Text) -> str | None:
    if suffix(text.path) in _JSON or looks_like_json(text.head):
        return "json"
    if looks_like_fasttext(text.head):
        return "fasttext"
    return "article" if suffix(text.path) in _PAGES else None
