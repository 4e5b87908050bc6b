"""Which column is the text, the title, the label and the id."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

from fenlei.articles import read_article
from fenlei.files.rows import Row
from fenlei.model.errors import BadArticle, UsageError

# For each role, its usual names, and then those that count only when none of the usual ones is there.
_NAMES = {
    "text": (
        "text content sentence body 正文 内容 內容 內文 文本",
        "article articletext articlebody articlecontent newstext newscontent fulltext bodytext news"
        " 新闻内容 新闻正文 文章内容 文章正文 正文内容 新聞內容 文章內容 文章 新闻 新聞 全文 句子",
    ),
    "title": ("title 标题 標題", "headline newstitle articletitle contenttitle 新闻标题 文章标题 新聞標題 题目 題目"),
    "label": (
        "label category 类别 類別 分类 分類",
        "class topic section channel 标签 標籤 栏目 频道 类型 新闻类别 新闻分类",
    ),
    "id": ("id 编号 編號", "itemid articleid newsid docid docno uuid 文章id 新闻id 文章编号 新闻编号 序号 序號"),
    "meta": ("meta", ""),
}
_RANKS = {role: [frozenset(names.split()) for names in ranks] for role, ranks in _NAMES.items()}
_ROLES = {name: role for role, ranks in _RANKS.items() for rank in ranks for name in rank}
_FILLERS = re.compile(r"[\s_\-\ufeff]+")
_HAN = re.compile("[\u4e00-\u9fff]")
_BODY_CHARACTERS = 60  # A column with this much Chinese in a typical row may well be the body.


@dataclass(frozen=True)
class Columns:
    text: str | None = None
    title: str | None = None
    label: str | BadArticle | None = None  # A doubt about the label matters only to commands that need one.
    id: str | None = None
    meta: str | None = None

    def row(self, cells: dict[str, Any], file: str, line: int) -> Row:
        fields = {role: cells.get(name) for role, name in self._fields}
        if self.id:
            name = cells.pop(self.id, None)
            fields["id"] = name.strip() if isinstance(name, str) else name
        label = cells.get(self.label) if isinstance(self.label, str) else self.label
        return Row(read_article(fields, ""), file, line, label, cells, self._read)

    @cached_property
    def _fields(self) -> list[tuple[str, str]]:
        return [(role, name) for role in ("title", "text", "meta") if (name := getattr(self, role))]

    @cached_property
    def _read(self) -> tuple[str, ...]:
        return tuple(name for _, name in self._fields)


def plain_name(name: str) -> str:
    return _FILLERS.sub("", unicodedata.normalize("NFKC", name)).casefold()


def roles_in(names: Iterable[str], chosen: Mapping[str, str]) -> set[str]:
    """The roles that these cells would fill if they were the header."""
    known = _ROLES | {plain_name(name): role for role, name in chosen.items() if not name.isdecimal()}
    return {role for name in names if (role := known.get(plain_name(name)))}


def find_columns(names: Sequence[str], chosen: Mapping[str, str], spellings: Sequence[str] = ()) -> Columns:
    """Raises BadArticle if there is no text, or a choice of it. `spellings` are the names as written."""
    found: dict[str, Any] = {role: _chosen_column(names, name) for role, name in chosen.items()}
    pairs = zip(names, spellings or names, strict=True)
    free = [(name, plain_name(spelling)) for name, spelling in pairs if name not in found.values()]
    for role in (role for role in _RANKS if role not in chosen):
        matches = next(filter(None, ([name for name, plain in free if plain in rank] for rank in _RANKS[role])), [])
        if len(matches) == 1:
            found[role] = matches[0]
        elif matches and role != "meta":
            doubt = _doubt(f"the {role} could be {' or '.join(matches)}", role, names)
            if role != "label":
                raise doubt
            found[role] = doubt
    if not found.get("text") and not found.get("title"):
        raise _doubt("no column has a usual name for the text", "text", names)
    return Columns(**found)


def settle_columns(
    file: str,
    names: Sequence[str],
    chosen: Mapping[str, str],
    sample: Sequence[Mapping[str, Any]],
    spellings: Sequence[str] = (),
) -> Columns:
    """The columns of a whole file. Any doubt stops the run, since it would spoil every row."""
    require_chosen(file, names, chosen)
    try:
        columns = find_columns(names, chosen, spellings)
    except BadArticle as error:
        raise UsageError(f"{file}: {error.message}") from None
    if not columns.text and "title" not in chosen:
        for name in names:
            if name != columns.title and _is_prose([row.get(name) for row in sample]):
                raise UsageError(
                    f"{file}: is {name} the text? Pass --text-column if it is, or --title-column to read titles alone."
                    f" {_listed(names)}"
                )
    return columns


def require_chosen(file: str, names: Sequence[str], chosen: Mapping[str, str]) -> None:
    for role, name in chosen.items():
        if not _chosen_column(names, name):
            raise UsageError(f"{file} has no column {name} for --{role}-column. {_listed(names)}")


def _chosen_column(names: Sequence[str], wanted: str) -> str | None:
    if wanted in names:
        return wanted
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    return (by_number | {plain_name(name): name for name in reversed(names)}).get(plain_name(wanted))


def _is_prose(values: Sequence[object]) -> bool:
    counts = [len(_HAN.findall(value, 0, 2000)) if isinstance(value, str) else 0 for value in values]
    return bool(counts) and median(counts) >= _BODY_CHARACTERS


def _doubt(trouble: str, role: str, names: Sequence[str]) -> BadArticle:
    return BadArticle("invalid_article", f"{trouble}; choose with --{role}-column. {_listed(names)}")


def _listed(names: Sequence[str]) -> str:
    return f"The columns are: {', '.join(name[:30] for name in names[:50]) or 'none'}"
