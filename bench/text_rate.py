"""Text to ids on one core, against jieba segmenting the same 500 characters and doing nothing else."""

import logging
import warnings

from fenlei.model import bundle
from harness import rate


def measure(setup):
    with warnings.catch_warnings(action="ignore"):
        import jieba
    jieba.setLogLevel(logging.WARNING)
    tokenizer, texts = bundle.load().tokenizer, setup.texts(setup.size(4535))
    windows = [text if len(text) <= 500 else text[:250] + text[-250:] for text in texts[: setup.size(1000)]]
    ours = rate(lambda: list(map(tokenizer.encode, texts)), len(texts))
    peer = rate(lambda: list(map(jieba.lcut, windows)), len(windows), 3)
    return {"fenlei": ours, "jieba": peer, "times_jieba": round(ours["median"] / peer["median"], 1)}
