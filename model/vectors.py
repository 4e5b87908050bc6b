"""Starting word vectors from a Hugging Face sentence encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor
from tqdm import trange

from fenlei.model.errors import UsageError

_BATCH = 256


@torch.no_grad()
def encode_words(words: Sequence[str], encoder: str, width: int, device: torch.device) -> Tensor:
    """Encode each word alone, and keep the first `width` principal components, at unit variance overall."""
    try:
        from transformers import AutoModel, AutoTokenizer
    except ImportError as error:
        raise UsageError("--encoder needs the `encoder` extra: pip install '.[encoder]'") from error

    tokenizer, model = AutoTokenizer.from_pretrained(encoder), AutoModel.from_pretrained(encoder).to(device)
    if model.config.hidden_size < width:
        raise UsageError(f"{encoder} gives {model.config.hidden_size} numbers a word; the model needs {width}")
    means = []
    for start in trange(0, len(words), _BATCH, desc="word vectors", disable=None):
        batch = list(words[start : start + _BATCH])
        inputs = tokenizer(batch, padding=True, truncation=True, max_length=12, return_tensors="pt").to(device)
        real = inputs["attention_mask"][:, :, None]
        means.append((model(**inputs).last_hidden_state * real).sum(1) / real.sum(1))
    vectors = torch.cat(means).cpu()
    vectors -= vectors.mean(0)
    _, axes = torch.linalg.eigh(vectors.T @ vectors)
    reduced: Tensor = vectors @ axes[:, -width:]
    return reduced / reduced.std()
