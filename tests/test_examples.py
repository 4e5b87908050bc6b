"""The manual's examples, run as they are written, against a real worker.

A `sh` or `python` block is run, unless its first line names a file, as which it is saved. A `text` block is what the
block before it prints, apart from scores, digests and generated ids.
"""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from support import TEXT, until

DOCS = Path(__file__).parent.parent / "docs"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) (\w+\.\w+)\n")
VARYING = re.compile(r"\d\.\d+|[0-9a-f][0-9a-f-]{7,}")
RUNNERS = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}


def run_page(name, folder, url):
    """Returns how many outputs were checked."""
    environment = os.environ | {"FENLEI_URL": url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    printed, checked = "", 0
    for language, code in BLOCK.findall((DOCS / name).read_text("utf-8")):
        if file := FILE_NAME.match(code):
            (folder / file[1]).write_text(code, "utf-8")
        elif language in RUNNERS:
            run = subprocess.run([*RUNNERS[language], code], cwd=folder, env=environment, capture_output=True)
            assert run.returncode == 0, (code, run.stderr.decode())
            printed = run.stdout.decode("utf-8-sig")
        elif language == "text":
            assert VARYING.sub("#", printed).split() == VARYING.sub("#", code).split()
            checked += 1
    return checked


@pytest.mark.parametrize("name", ["articles.md", "files.md"])
def test_pages_that_need_no_worker(name, tmp_path):
    assert run_page(name, tmp_path, "") > 0


@pytest.mark.parametrize("name", ["cli.md", "python.md", "producers.md"])
def test_pages_that_need_a_worker(name, tmp_path, server, workers):
    if name == "producers.md" and not (shutil.which("redis-cli") and shutil.which("npm")):
        pytest.skip("redis-cli and npm are not both installed")
    workers.real("news", "--stream=news").ready()
    (tmp_path / "package.json").write_text("{}")  # Or npm would install into a folder above.
    assert run_page(name, tmp_path, server.url) > 1


def test_the_consumer_upserts_and_takes_up_what_it_had_not_acknowledged(tmp_path, server, redis, workers):
    def rows():
        with closing(sqlite3.connect(tmp_path / "labels.db")) as database:
            return database.execute("SELECT id, label, score, error IS NOT NULL FROM labels ORDER BY id").fetchall()

    def settled(count):
        [group] = redis.xinfo_groups(key)
        return (group["entries-read"], group["pending"]) == (count, 0)

    key = "fenlei:news:results"
    run_page("consumers.md", tmp_path, server.url)
    workers.start(stream="news").ready()
    redis.xadd("fenlei:news", {"id": "a1", "text": TEXT, "meta": b"\xff"})
    redis.xadd("fenlei:news", {"id": "a2", "text": ""})
    until(lambda: redis.xlen(key) == 2)
    redis.xgroup_create(key, "sink", "0")
    redis.xreadgroup("sink", "sink-1", {key: ">"}, count=1)  # As if it had died holding this one.
    workers.run([sys.executable, "sink.py"], url=server.url)
    until(lambda: settled(2))
    assert rows() == [("a1", "甲", 0.7, False), ("a2", None, None, True)]
    redis.xadd("fenlei:news", {"id": "a2", "text": TEXT})
    until(lambda: settled(3))
    assert rows() == [("a1", "甲", 0.7, False), ("a2", "甲", 0.7, False)]
