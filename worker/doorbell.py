"""Leaving a drained source alone until it has work. Redis can block on only one kind of key at a time."""

import threading
import time
from collections.abc import Sequence

from redis import RedisError

from fenlei.sources.source import WAIT_SECONDS, Source


class Doorbell:
    def __init__(self, sources: Sequence[Source]) -> None:
        self.drained = [threading.Event() for _ in sources]  # Set one, and it is cleared when there may be work.
        self._rung = threading.Event()
        for watched in zip(sources, self.drained, strict=True):
            threading.Thread(target=self._watch, args=watched, name="fenlei-watch", daemon=True).start()

    def wait(self) -> None:
        """Sleep until some source is no longer drained."""
        self._rung.wait(WAIT_SECONDS)
        self._rung.clear()

    def _watch(self, source: Source, drained: threading.Event) -> None:
        while drained.wait():
            try:
                source.wait()  # Work that was put back doesn't end this, so it rings when it times out too.
            except RedisError:  # The next claim will meet the same trouble, and deal with it.
                time.sleep(0.2)
            drained.clear()
            self._rung.set()
