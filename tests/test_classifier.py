import pytest

import fenlei
from fenlei.articles import MB
from fenlei.model.errors import BadArticle
from support import ARTICLES, TEXT


def test_the_samples_get_their_labels(classifier, bundled):
    for position, (article, result) in enumerate(zip(ARTICLES, classifier.predict(iter(ARTICLES)), strict=True)):
        assert result.keys() == {"id", "label", "score", "top", "model"}
        assert (result["id"], result["label"], result["model"]) == (str(position), article["label"], bundled.name)
        assert result["top"][0] == {"label": result["label"], "score": result["score"]}
        assert [entry["score"] for entry in result["top"]] == sorted((e["score"] for e in result["top"]), reverse=True)
        assert len(result["top"]) == 3


def test_bad_articles_keep_their_place_id_and_meta(classifier):
    meta = object()
    articles = [None, {"id": 7, "text": 3, "meta": meta}, TEXT, {"id": [], "text": TEXT}, {}, {"title": "足球"}]
    results = classifier.predict(articles)
    assert [result["id"] for result in results] == ["0", "7", "2", "3", "4", "5"]
    assert [result.get("label") for result in results] == [None, None, "体育", None, None, "体育"]
    assert results[1] == {
        "id": "7",
        "error": {"code": "invalid_article", "message": "`text` must be a string, not int"},
        "meta": meta,
    }


def test_the_limit_is_in_bytes_and_exact(classifier):
    largest = "足球" * (4 * MB // 6) + "a" * (4 * MB % 6)
    within, over = classifier.predict([largest, largest + "a"])
    assert (within["label"], over["error"]["code"]) == ("体育", "too_large")


def test_nothing_and_one_bare_string(classifier):
    assert classifier.predict([]) == []
    with pytest.raises(TypeError, match="list of articles"):
        classifier.predict(TEXT)


def test_the_job_function_works_outside_a_job():
    assert fenlei.classify(TEXT)["label"] == "体育"
    assert [result.get("label") for result in fenlei.classify([TEXT, ""])] == ["体育", None]
    with pytest.raises(BadArticle, match="empty_text"):
        fenlei.classify("")
