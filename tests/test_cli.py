import gzip
import json
import lzma

import pytest

from fenlei.files.jsonl import read_articles, read_labelled
from fenlei.model.errors import UsageError
from fenlei.settings import Settings
from support import ARTICLES, TEXT


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_classify_goes_on_past_bad_rows_and_reports_them(fenlei):
    run = fenlei("classify", "-", stdin=lines([{"id": "\ud83d", "text": TEXT}]) + "\n{oops\n" + lines([TEXT]))
    first, second, third = map(json.loads, run.stdout.splitlines())
    assert (first["id"], first["label"], third["id"], third["label"]) == ("\ud83d", "体育", "2", "体育")
    assert "line 3" in second["error"]["message"]
    assert (run.returncode, run.stderr) == (1, "Error: 1 of 3 articles got an error\n")


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".xz", lzma.compress)])
def test_files_as_windows_saves_them_compressed_or_not(tmp_path, suffix, pack):
    path = tmp_path / f"news.jsonl{suffix}"
    path.write_bytes(pack(lines(ARTICLES).replace("\n", "\r\n").encode("utf-8-sig")))
    assert [(a.text, label) for a, label in read_labelled([str(path)])] == [
        (f"{a['title']}\n{a['text']}", a["label"]) for a in ARTICLES
    ]


def test_unreadable_files_name_the_cause(tmp_path):
    (cut := tmp_path / "cut.jsonl.xz").write_bytes(lzma.compress(lines(ARTICLES).encode())[:-50])
    (unlabelled := tmp_path / "unlabelled.jsonl").write_text(lines([ARTICLES[0], {"text": TEXT}]))
    with pytest.raises(UsageError, match="can't read"):
        list(read_articles([str(cut)]))
    with pytest.raises(UsageError, match="line 2, needs a `label`"):
        list(read_labelled([str(unlabelled)]))


def test_each_setting_is_also_a_variable(monkeypatch):
    assert Settings.from_environment() == Settings()
    for name, value in {"STREAM": "a b", "LEASE": "2.5", "ALLOW_CALLBACKS": "0", "BURST": "true"}.items():
        monkeypatch.setenv(f"FENLEI_{name}", value)
    assert Settings.from_environment() == Settings(stream=("a", "b"), lease=2.5, burst=True)
    monkeypatch.setenv("FENLEI_LEASE", "soon")
    with pytest.raises(UsageError, match="FENLEI_LEASE"):
        Settings.from_environment()


def test_demo(fenlei):
    run = fenlei("demo")
    assert run.returncode == 0, run.stderr
    assert all(f"{article['label']}  " in run.stdout for article in ARTICLES)
    assert 'fenlei_articles_total{outcome="failed"} 0.0' in run.stdout
