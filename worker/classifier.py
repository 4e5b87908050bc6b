"""Labelling in this process."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Self

from fenlei.articles import Article, read_article
from fenlei.labeller import Labeller, Result
from fenlei.model.tokenizer import Tokens
from fenlei.settings import Settings

if TYPE_CHECKING:
    from fenlei.model.engine import Engine

_CHUNK = 1024


@dataclass(frozen=True)
class Classifier:
    labeller: Labeller
    engine: "Engine"

    @classmethod
    def load(cls, model: str | Path | None = None, device: str | None = None) -> Self:
        """Load a bundle onto a device. Either defaults to its FENLEI_ variable, then to the bundled model and auto."""
        settings = Settings.from_environment()
        model = Path(model) if model else settings.model
        return cls.from_settings(replace(settings, model=model, device=device or settings.device))

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        _keep_compilation_caches()
        from fenlei.model import bundle
        from fenlei.model.engine import Engine, find_device

        device = find_device(settings.device)
        loaded = bundle.load(settings.model or bundle.BUNDLED)
        tokenizer = replace(loaded.tokenizer, segmenter=settings.segmenter)
        return cls(Labeller(tokenizer, loaded.labels, loaded.name), Engine.load(loaded.network, device, settings.cores))

    def predict(self, articles: Iterable[object]) -> list[Result]:
        """One result for each article, in order. A bad article gets an error result."""
        if isinstance(articles, str | bytes | Mapping):
            raise TypeError("predict takes a list of articles; for one article, call predict([article])")
        return list(self.label(read_article(value, str(position)) for position, value in enumerate(articles)))

    def label(self, articles: Iterable[Article]) -> Iterator[Result]:
        """Results in order, holding the text of one article at a time."""
        encoded = ((article, self.labeller.encode([article])) for article in articles)
        while chunk := list(islice(encoded, _CHUNK)):
            probabilities = self.engine.score(Tokens.join([ids for _, good in chunk for ids in good]))
            yield from self.labeller.results([article for article, _ in chunk], probabilities)


def _keep_compilation_caches() -> None:
    """torch.compile caches in /tmp, which a restart may empty. Triton's and Numba's caches already last."""
    with suppress(OSError, RuntimeError):  # There is no home, or it is read-only.
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fenlei")
        folder.mkdir(parents=True, exist_ok=True)
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(folder))
