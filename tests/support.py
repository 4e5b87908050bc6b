"""Real worker processes, and waiting for what they do."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from fenlei.cli.demonstration import SAMPLES

ARTICLES = [json.loads(line) for line in SAMPLES.read_text("utf-8").splitlines()]
TEXT = ARTICLES[0]["text"]
RQ = [sys.executable, "-P", "-m", "rq.cli"]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return value


def results(redis, stream="news"):
    entries = redis.xrange(f"fenlei:{stream}:results")
    return [{name.decode(): value.decode(errors="replace") for name, value in fields.items()} for _, fields in entries]


def keys(redis):
    return {key.decode() for key in redis.scan_iter()}


class Process:
    def __init__(self, command, environment, log):
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command, env=environment, stdout=output, stderr=output, cwd=log.parent, start_new_session=True
            )

    @property
    def log(self):
        return self._log.read_text()

    @property
    def alive(self):
        return self.process.poll() is None

    def ready(self):
        until(lambda: "Serving" in self.log or not self.alive, 300)
        assert self.alive, self.log
        return self

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def wait(self):
        return self.process.wait(300)

    def metric(self, name, **labels):
        connection = HTTPConnection("127.0.0.1", int(re.search(r":(\d+)/metrics", self.log)[1]))
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        samples = [sample for family in families for sample in family.samples]
        return next(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class Workers:
    """Starts workers, by default with the quick stand-in for the model in doubles.py, and kills what is left."""

    def __init__(self, url, folder):
        self.url, self.folder, self._started = url, folder, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._started:
            worker.signal(signal.SIGKILL)
            worker.wait()
            print(worker.log)

    def run(self, command, **settings):
        settings = {"metrics_port": 0, "cores": 2, "device": "cpu", "lease": 1} | settings
        path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": path}
        environment |= {f"FENLEI_{name.upper()}": str(value) for name, value in settings.items()}
        self._started.append(Process(command, environment, self.folder / f"worker-{len(self._started)}.log"))
        return self._started[-1]

    def start(self, *arguments, kind="doubles.Worker", **settings):
        return self.run([*RQ, "worker", "--url", self.url, "-w", kind, *(arguments or ["news"])], **settings)

    def burst(self, *arguments, **settings):
        worker = self.start("--burst", *(arguments or ["news"]), **settings)
        assert worker.wait() == 0, worker.log
        return worker

    def real(self, *arguments, **settings):
        return self.run([sys.executable, "-P", "-m", "fenlei", "worker", "--url", self.url, *arguments], **settings)
