"""Text with no columns: an article a line, fastText's lines, or an article a file."""

import logging
import re
from collections.abc import Iterator

from fenlei.articles import MAX_ARTICLE_BYTES, read_article
from fenlei.files.opening import UNDECODED, Text
from fenlei.files.rows import Row, first_lines, text_row
from fenlei.model.errors import BadArticle

log = logging.getLogger(__name__)

_LABEL = re.compile(r"__label__(\S+?)(?:\s*,)?(?:\s+|$)")
_WORD_BREAK = re.compile(r"(?<=[^\x00-\x7f]) | (?=[^\x00-\x7f])")


def looks_like_fasttext(head: str) -> bool:
    lines = first_lines(head)
    return 2 * sum("__label__" in line for line in lines) > len(lines)


def read_fasttext(text: Text) -> Iterator[Row]:
    for number, line in _numbered(text):
        labels, words = _LABEL.findall(line), _LABEL.sub("", line).strip()
        if 5 * words.count(" ") > len(words):  # It was cut into words for fastText, perhaps not as jieba would.
            words = _WORD_BREAK.sub("", words)
        label = BadArticle("invalid_article", "it has more than one label") if labels[1:] else "".join(labels)
        row = Row(
            read_article(words, ""), text.path, number, label, {"label": " ".join(labels), "text": words}, ("text",)
        )
        yield text.spoil(row) if UNDECODED in line else row


def read_lines(text: Text, asked: bool) -> Iterator[Row]:
    title, *rest = first_lines(text.head) or [""]
    if not asked and not title.startswith("\u3000") and 2 * sum(line.startswith("\u3000") for line in rest) > len(rest):
        log.warning("Each line of %s is taken as an article. If it is all one, pass --input-format article", text.path)
    for number, line in _numbered(text):
        yield _row(text, number, line)


def read_whole(text: Text) -> Row:
    row = _row(text, None, text.stream.read(MAX_ARTICLE_BYTES + 1))
    row.article.id = text.path
    return row


def _row(text: Text, line: int | None, content: str) -> Row:
    row = text_row(content, text.path, line)
    return text.spoil(row) if UNDECODED in content else row


def _numbered(text: Text) -> Iterator[tuple[int, str]]:
    return ((number, bare) for number, line in enumerate(text.stream, 1) if (bare := line.strip()))
