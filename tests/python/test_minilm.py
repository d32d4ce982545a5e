"""A pretrained model, as it is published."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import glowplug
from bench.cases import TOLERANCES, make_inputs, relative_error
from examples.sentence_similarity import SAMPLES, tokenize
from support import CPU, GPU, PROVIDERS, ROOT, needs_gpu, program, program_json


@pytest.fixture(scope="module")
def path():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="module")
def reference(path):
    return onnxruntime.InferenceSession(path, providers=[CPU])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_one_session_matches_onnxruntime_at_many_sizes(path, reference, device, precision):
    session = glowplug.InferenceSession(path, providers=[(PROVIDERS[device], {"precision": precision})])
    for batch, tokens in [(1, 128), (3, 77), (1, 1), (2, 300), (1, 128)]:
        inputs = make_inputs("minilm", batch, tokens)
        assert relative_error(session.run(None, inputs), reference.run(None, inputs)) < TOLERANCES[precision]


def embeddings(session):
    inputs = tokenize(SAMPLES)
    pooled = (session.run(None, inputs)[0] * inputs["attention_mask"][..., None]).sum(axis=1)
    return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)


def least_cosine(session, reference):
    return (embeddings(session) * embeddings(reference)).sum(axis=1).min()


@needs_gpu
@pytest.mark.parametrize(("precision", "cosine"), [("tf32", 0.999), ("fp16", 0.999), ("bf16", 0.99)])
def test_embeddings_keep_their_direction_on_the_gpu(path, reference, precision, cosine):
    session = glowplug.InferenceSession(path, providers=[(GPU, {"precision": precision})])
    assert least_cosine(session, reference) > cosine


@pytest.mark.skipif("avx512_bf16" not in Path("/proc/cpuinfo").read_text(), reason="the processor has no bf16")
def test_embeddings_keep_their_direction_in_bf16_on_the_cpu(path, reference):
    def session(**options):
        return glowplug.InferenceSession(path, providers=[(PROVIDERS["cpu"], options)])

    assert least_cosine(session(precision="bf16"), reference) > 0.99
    exact = embeddings(session())
    assert not np.array_equal(embeddings(session(precision="bf16")), exact)
    assert np.array_equal(embeddings(session(precision="bf16", fp32_nodes="MatMul")), exact)


def test_embeddings_keep_their_direction_in_int8(path, reference, device):
    Path("data/sample").mkdir(parents=True)
    for name, array in tokenize(["Rain is forecast for the weekend.", "Who won?", "The bank approved a loan."]).items():
        np.save(f"data/sample/{name}", array)
    program("calibrate", path, "--data=data", "--device=cpu", "--method=percentile")
    options = {"precision": "int8", "calibration_table": "calibration.txt"}
    assert least_cosine(glowplug.InferenceSession(path, providers=[(PROVIDERS[device], options)]), reference) > 0.95


def test_the_program_matches_onnxruntime(path, reference, device):
    inputs = make_inputs("minilm", 2, 20)
    for name, array in inputs.items():
        np.save(name, array)
    program("run", path, *(f"{name}.npy" for name in sorted(inputs)), "--device", device, "--output-dir", "out")
    assert relative_error([np.load("out/last_hidden_state.npy")], reference.run(None, inputs)) < TOLERANCES["fp32"]


def test_stays_on_one_device(path, device):
    report = program_json("explain", path, "--device", device, "--shapes", "input_ids:1x128")
    assert [segment["device"] for segment in report["segments"]] == [device]
    assert {node["device"] for node in report["nodes"]} == {device, "folded"}


def test_the_demo_finds_the_similar_sentences():
    sentences = ["The cat sleeps.", "Interest rates rose.", "A kitten is napping."]
    output = subprocess.check_output([sys.executable, ROOT / "examples/sentence_similarity.py", *sentences], text=True)
    assert output.splitlines()[0].endswith("The cat sleeps. | A kitten is napping.")
