"""The usual linear classifiers. Each takes training examples, and returns a function from examples to labels."""

import tempfile

import numpy as np


def fit_svm(documents, labels, **features):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    return make_pipeline(TfidfVectorizer(sublinear_tf=True, **features), LinearSVC()).fit(documents, labels)


def svm(training):
    model = fit_svm(training, [example.label for example in training], analyzer=lambda example: example.ids.tolist())
    return model.predict


def fasttext(training):
    import fasttext

    with tempfile.NamedTemporaryFile("w") as lines:
        lines.writelines(f"__label__{example.label} {_spaced(example)}\n" for example in training)
        lines.flush()
        model = fasttext.train_supervised(lines.name, lr=1.0, epoch=25, wordNgrams=2, thread=1, verbose=0)
    return lambda test: np.array([int(label[9:]) for (label,) in model.predict(list(map(_spaced, test)))[0]])


def _spaced(example):
    return " ".join(map(str, example.ids.tolist()))


MODELS = {"TF-IDF + SVM": svm, "fastText": fasttext}
