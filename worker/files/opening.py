"""From a path to bytes or text, with a look at the start that consumes nothing, so that pipes work too."""

import codecs
import io
import lzma
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TextIO

import chardet
from xopen import xopen

from fenlei.files.rows import Row
from fenlei.model.errors import BadArticle, UsageError

UNDECODED = "\udcff"  # Stands where bytes didn't decode. No codec gives it, and a row that holds it gets an error.
_HEAD_BYTES = 2**18
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5hkscs")
_COMPRESSED = (".gz", ".xz", ".bz2")

codecs.register_error("fenlei-mark", lambda error: (UNDECODED, error.end))


@dataclass(frozen=True)
class Text:
    path: str
    encoding: str
    head: str  # The start of the text, which `stream` has yet to give.
    stream: TextIO

    @property
    def undecodable(self) -> BadArticle:
        return BadArticle(
            "garbled_text", f"it has bytes that aren't {self.encoding}; name the encoding with --encoding"
        )

    def spoil(self, row: Row) -> Row:
        row.article.text, row.article.error = "", self.undecodable
        if isinstance(row.label, str) and UNDECODED in row.label:
            row.label = row.article.error
        return row


@dataclass(frozen=True)
class File:
    path: str
    head: bytes
    stream: IO[bytes]  # Decompressed.
    raw: IO[bytes]
    compressed: bool

    def text(self, encoding: str | None) -> Text:
        """Every kind of line end becomes \\n, and a byte-order mark is dropped."""
        found = (
            encoding
            or chardet.detect(self.head, include_encodings=_ENCODINGS, no_match_encoding="utf-8", compat_names=False)[
                "encoding"
            ]
        )
        if not found:
            raise UsageError(f"{self.path} is not text, an xlsx workbook or Parquet; if it is text, pass --encoding")
        codec = "utf-8-sig" if codecs.lookup(found).name == "utf-8" else found
        head = io.TextIOWrapper(io.BytesIO(self.head), codec, "fenlei-mark").read()
        stream = io.TextIOWrapper(self.stream, codec, "fenlei-mark")
        if head.startswith("\ufeff"):
            head = head[len(stream.read(1)) :]
        return Text(self.path, found, head, stream)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """Workbooks and Parquet are read from their ends."""
        if self.raw.seekable() and not self.compressed:
            self.raw.seek(0)
            yield self.raw
        else:
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(self.stream, copy)
                yield copy


@contextmanager
def open_file(path: str) -> Iterator[File]:
    """Trouble in reading, then or later, becomes a UsageError."""
    name = "standard input" if path == "-" else path
    try:
        with ExitStack() as stack:
            raw = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            plain: Any = xopen(raw, "rb", threads=0)
            stream = stack.enter_context(io.BufferedReader(plain, _HEAD_BYTES))
            yield File(name, stream.peek(_HEAD_BYTES), stream, raw, compressed=plain is not raw)
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error) as error:
        raise UsageError(f"can't read {name}: {getattr(error, 'strerror', None) or error}") from error


def suffix(path: str) -> str:
    """The suffix that says what a file holds, under any that says how it is compressed."""
    name = Path(path.lower())
    return (Path(name.stem) if name.suffix in _COMPRESSED else name).suffix
