"""What counts as an article, by whichever interface it arrives."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral
from typing import Any
from uuid import UUID

from fenlei.model.errors import BadArticle

MB = 2**20
MAX_ARTICLE_BYTES = 4 * MB
MAX_JOB_BYTES = 64 * MB
MAX_JOB_ARTICLES = 10_000


@dataclass(slots=True)
class Article:
    """A bad article is still an article: it keeps its place and its id, and its result is its error."""

    id: str
    text: str = ""
    meta: Any = None
    error: BadArticle | None = None


def read_article(value: object, default_id: str) -> Article:
    """Read a string, or a mapping with `text`, `title` or both, and optionally `id` and `meta`."""
    article = Article(default_id)
    try:
        if isinstance(value, str):
            article.text = value
        elif isinstance(value, Mapping):
            article.meta = value.get("meta")
            article.id = _read_id(value.get("id"), default_id)
            article.text = _read_text(value)
        elif is_missing(value):
            raise _invalid("the article is a missing value")
        else:
            raise _invalid(f"an article is a string or a mapping, not {type(value).__name__}")
        if _exceeds(article.text, MAX_ARTICLE_BYTES):
            raise too_large("article", MAX_ARTICLE_BYTES)
    except BadArticle as error:
        article.text, article.error = "", error.with_traceback(None)
    return article


def read_articles(values: Iterable[object]) -> Iterator[Article]:
    """Read a caller's collection, refusing those that would iterate as something other than articles."""
    if isinstance(values, str | bytes | Mapping):
        raise TypeError("this takes a list of articles; for one article, pass [article]")
    if hasattr(values, "columns"):
        raise TypeError('this takes a list of articles; pass one column of the table, or table.to_dict("records")')
    return (read_article(value, str(position)) for position, value in enumerate(values))


def is_missing(value: object) -> bool:
    """None, NaN, or pandas' NA, known here without importing pandas."""
    return value is None or (isinstance(value, float) and value != value) or type(value).__name__ == "NAType"


def in_batches(articles: Iterable[Article], count: int, characters: int) -> Iterator[list[Article]]:
    """Lists that end at either limit. If `articles` raises, those before the trouble are yielded first."""
    batch, size = list[Article](), 0
    try:
        for article in articles:
            batch.append(article)
            size += len(article.text)
            if len(batch) >= count or size >= characters:
                yield batch
                batch, size = [], 0
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def is_list(argument: object) -> bool:
    return isinstance(argument, list | tuple)


def read_job(argument: Any, job_id: str) -> list[Article]:
    """The articles in the argument of `fenlei.classify`. Raises if the job as a whole is past a limit."""
    if not is_list(argument):
        return [read_article(argument, job_id)]
    if len(argument) > MAX_JOB_ARTICLES:
        raise BadArticle("too_large", f"the job has {len(argument):,} articles; the limit is {MAX_JOB_ARTICLES:,}")
    articles, characters = [], 0
    for position, value in enumerate(argument):
        articles.append(read_article(value, str(position)))
        characters += len(articles[-1].text)  # A small pickle can name one long string many times.
        if characters > MAX_JOB_BYTES:
            raise too_large("job", MAX_JOB_BYTES)
    return articles


def too_large(what: str, limit: int) -> BadArticle:
    return BadArticle("too_large", f"the {what} is over the limit of {limit // MB} MB")


def _read_id(value: object, default: str) -> str:
    if is_missing(value):
        return default
    if isinstance(value, str | UUID | Decimal) or (isinstance(value, Integral | float) and -1e100 < value < 1e100):  # type: ignore[operator]
        return str(value)
    raise _invalid(f"`id` must be a string or a number, not {type(value).__name__}")


def _read_text(fields: Mapping[Any, Any]) -> str:
    parts = {name: fields[name] for name in ("title", "text") if not is_missing(fields.get(name))}
    if not parts:
        raise _invalid("the article has neither `text` nor `title`")
    for name, part in parts.items():
        if not isinstance(part, str):
            raise _invalid(f"`{name}` must be a string, not {type(part).__name__}")
    return "\n".join(parts.values())


def _exceeds(text: str, limit: int) -> bool:
    return len(text) > limit // 4 and (len(text) > limit or len(text.encode("utf-8", "surrogatepass")) > limit)


def _invalid(message: str) -> BadArticle:
    return BadArticle("invalid_article", message)
