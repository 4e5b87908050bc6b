"""Ids on the host to labels on the host: the engine against the plain module, tuned in good faith.

The peers' batches are sorted, padded and pinned before the clock starts. The engine does all of that on it.
"""

import copy
import time
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

from fenlei.model import bundle
from fenlei.model.engine import Engine, find_device
from fenlei.model.network import pad
from fenlei.model.runners import run_plain
from fenlei.model.tokenizer import Tokens
from harness import rate


def measure(setup):
    torch.set_num_threads(1)
    device, model = find_device(setup.device), bundle.load(bundle.BUNDLED)
    distinct = [model.tokenizer.encode(text) for text in setup.texts()[: setup.size(5000)]]

    def articles(count):
        return [distinct[index % len(distinct)] for index in range(count)]

    began = time.perf_counter()
    engine = Engine.load(model.network, device, threads=1)
    results = {"path": engine.path, "load_seconds": round(time.perf_counter() - began, 1)}
    if setup.on_gpu:
        results["gpu_memory_mb"] = torch.cuda.memory_reserved() // 2**20
    if engine.path == "fallback":
        raise SystemExit("the engine fell back to plain PyTorch")

    everything = Tokens.join(distinct)
    torch.backends.cudnn.allow_tf32 = False
    expected = run_plain(copy.deepcopy(model.network).to(device), everything, 64)
    actual = engine.score(everything)
    results["mean_words"] = round(float(everything.lengths.mean()), 1)
    results["agreement_with_float32"] = float((actual.argmax(1) == expected.argmax(1)).mean())
    results["largest_score_gap"] = float(np.abs(actual - expected).max())

    count = setup.size(512, gpu=131_072)
    ours = {size: Tokens.join(articles(size)) for size in sorted({1, min(64, count), min(4096, count), count})}
    rates = {size: rate(partial(_label, engine, tokens), size, repeats=9) for size, tokens in ours.items()}
    results["fenlei_by_articles_a_call"] = rates

    plain = copy.deepcopy(model.network).to(device, torch.float16 if setup.on_gpu else torch.float32)
    peers = {"eager": plain, "compiled": torch.compile(plain, dynamic=True)} if setup.on_gpu else {"eager": plain}
    theirs = sorted(articles(min(count, 32_768)), key=len)
    results["peers"] = {}
    for size in (512, 2048, 4096) if setup.on_gpu else (16, 32, 64):
        batches = [pad(theirs[first : first + size], torch.device("cpu")) for first in range(0, len(theirs), size)]
        if setup.on_gpu:
            # With widths that both poolings divide, one compiled graph serves every batch.
            batches = [(F.pad(ids, (0, -ids.shape[1] % 4)).pin_memory(), sizes.pin_memory()) for ids, sizes in batches]
        for name, module in peers.items():
            results["peers"][f"{name}, batches of {size}"] = rate(
                partial(_peer, module, batches, device), len(theirs), 3
            )
    best = max(peer["median"] for peer in results["peers"].values())
    return results | {"articles_per_second": rates[count], "times_best_peer": round(rates[count]["median"] / best, 2)}


def _label(engine, tokens):
    return engine.score(tokens).argmax(1)


@torch.no_grad()
def _peer(module, batches, device):
    logits = (module(*(tensor.to(device, non_blocking=True) for tensor in batch)) for batch in batches)
    return torch.cat([rows.argmax(1) for rows in logits]).cpu()
