"""The best stack found among other tools: Mosec, rjieba and ONNX Runtime, with a process for each core.

Usage: mosec_stack.py FOLDER MODEL_FILE WORKERS BATCH WAIT_MS, then Mosec's own options.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from mosec import Server, Worker

import runtimes

GROUP = 8  # A batch is sorted by length and run in groups of this size, to spare padding.


class Label(Worker):
    def __init__(self):
        folder = Path(sys.argv[1])
        self.tokenizer, self.labels = pickle.loads((folder / "text.pickle").read_bytes())
        self.model = runtimes.onnx_runtime(folder / sys.argv[2])

    def deserialize(self, data):
        return self.tokenizer.encode(data.decode())

    def forward(self, data):
        articles = data if self.max_batch_size > 1 else [data]
        results, by_length = [None] * len(articles), np.argsort([len(ids) for ids in articles])
        for first in range(0, len(articles), GROUP):
            group = by_length[first : first + GROUP]
            lengths = np.array([len(articles[index]) for index in group])
            ids = np.zeros((len(group), lengths[-1]), np.int32)
            for row, index in zip(ids, group, strict=True):
                row[: len(articles[index])] = articles[index]
            for index, label in zip(group, self.model(ids, lengths).argmax(1), strict=True):
                results[index] = {"label": self.labels[label]}
        return results if self.max_batch_size > 1 else results[0]


if __name__ == "__main__":
    workers, batch, wait = map(int, sys.argv[3:6])
    server = Server()
    server.append_worker(Label, num=workers, max_batch_size=batch, max_wait_time=wait)
    server.run()
