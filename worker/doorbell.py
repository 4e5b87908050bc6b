"""Sleeping until any source has work. Redis can block on only one kind of key at a time."""

import threading
import time
from collections.abc import Sequence

from redis import RedisError

from fenlei.sources.source import WAIT_SECONDS, Source


class Doorbell:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._wanted, self._rung = threading.Event(), threading.Event()
        for source in sources:
            threading.Thread(target=self._watch, args=(source,), name="fenlei-watch", daemon=True).start()

    def wait(self) -> None:
        """Return when there may be work. Work that was put back rings no bell, so this also times out."""
        self._wanted.set()
        self._rung.wait(WAIT_SECONDS)
        self._rung.clear()

    def ring(self) -> None:
        self._wanted.clear()
        self._rung.set()

    def _watch(self, source: Source) -> None:
        while self._wanted.wait():
            try:
                if source.wait():
                    self.ring()
            except RedisError:  # The next claim will meet the same trouble, and deal with it.
                time.sleep(0.2)
                self.ring()
