"""A pretrained model, as it is published."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import glowplug
from bench.cases import TOLERANCES, make_inputs, relative_error
from support import CPU, PROVIDERS, ROOT, program, program_json


@pytest.fixture(scope="module")
def path():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="module")
def reference(path):
    return onnxruntime.InferenceSession(path, providers=[CPU])


@pytest.mark.parametrize("precision", TOLERANCES)
def test_one_session_matches_onnxruntime_at_many_sizes(path, reference, device, precision):
    session = glowplug.InferenceSession(path, providers=[(PROVIDERS[device], {"precision": precision})])
    for batch, tokens in [(1, 128), (3, 77), (1, 1), (2, 300), (1, 128)]:
        inputs = make_inputs("minilm", batch, tokens)
        assert relative_error(session.run(None, inputs), reference.run(None, inputs)) < TOLERANCES[precision]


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
