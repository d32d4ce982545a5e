"""Embeds sentences with MiniLM and ranks each pair by similarity. Give two or more, or none for a few samples."""

import itertools
import statistics
import sys
import timeit

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import glowplug

MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 512
SAMPLES = [
    "The engine will not start on cold mornings.",
    "My car has trouble starting in winter.",
    "She baked a loaf of sourdough.",
    "Fresh bread is cooling in the kitchen.",
]


def tokenize(sentences: list[str]) -> dict[str, NDArray[np.int64]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    encoded = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([each.ids for each in encoded], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encoded], np.int64),
        "token_type_ids": np.array([each.type_ids for each in encoded], np.int64),
    }


def main(sentences: list[str]) -> None:
    if len(sentences) < 2:
        sys.exit(__doc__)
    inputs = tokenize(sentences)
    session = glowplug.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    [hidden] = session.run(None, inputs)

    embeddings = (hidden * inputs["attention_mask"][..., None]).sum(axis=1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    pairs = itertools.combinations(zip(sentences, embeddings, strict=True), 2)
    for similarity, first, second in sorted(((a @ b, one, other) for (one, a), (other, b) in pairs), reverse=True):
        print(f"{similarity:5.2f}  {first} | {second}")

    latency = statistics.median(timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=20))
    batch, tokens = inputs["input_ids"].shape
    print(f"\nDevice:  {session.get_device_name()}")
    print(f"Latency: {latency * 1e3:.2f} ms for {batch} sentences of {tokens} tokens")


if __name__ == "__main__":
    main(sys.argv[1:] or SAMPLES)
