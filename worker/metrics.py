"""What a worker tells Prometheus."""

import errno
import logging
from itertools import count

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector, start_http_server

from fenlei.model.errors import UsageError

log = logging.getLogger(__name__)

FIRST_PORT = 9810
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.info = Info("fenlei_model", "The model being served, and how", registry=registry)
        self.fallback = Gauge(
            "fenlei_kernel_fallback", "1 if the tuned path failed, and plain PyTorch is serving", registry=registry
        )
        self.articles = Counter(
            "fenlei_articles", "Articles whose result was committed", ["outcome"], registry=registry
        )
        self.batch_size = Histogram(
            "fenlei_batch_size",
            "Articles given to the model at once",
            buckets=[2**n for n in range(13)],
            registry=registry,
        )
        self.stage_seconds = Histogram(
            "fenlei_stage_seconds",
            "Time that a batch spent in each stage",
            ["stage"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.redeliveries = Counter(
            "fenlei_redeliveries", "Jobs and entries claimed after a lease on them expired", registry=registry
        )
        self.reconnects = Counter("fenlei_redis_reconnects", "Redis outages that have ended", registry=registry)
        for outcome in ("labelled", "failed"):
            self.articles.labels(outcome)

    def serve(self, host: str, port: int | None) -> None:
        for candidate in count(FIRST_PORT) if port is None else [port]:
            try:
                server, _ = start_http_server(candidate, host, self.registry)
            except OSError as error:
                if port is not None or error.errno != errno.EADDRINUSE:
                    raise UsageError(f"can't serve metrics on {host}:{candidate}: {error.strerror}") from error
            else:
                log.info("Metrics are at http://%s:%d/metrics", host, server.server_port)
                return
