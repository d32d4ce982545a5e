"""Libraries that are written for ONNX Runtime give its results on Glowplug."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

LINES = ["Glow plugs warm the engine", "Invoice 2048"]


def run_on_both(job, data, folder):
    results = []
    for runtime in ("glowplug", "onnxruntime"):
        path = folder / f"{runtime}.npz"
        command = [sys.executable, Path(__file__).with_name("jobs.py"), job, runtime, data, path]
        subprocess.run(command, cwd=folder, check=True)
        results.append(dict(np.load(path)))
        assert results[-1].pop("runtimes").tolist() == [runtime]
    got, want = results
    for name, expected in want.items():
        if expected.dtype.kind == "f":
            error = np.linalg.norm(got[name] - expected) / np.linalg.norm(expected)
            print(f"{job} {name}: relative error {error:.1e}")
            assert got[name].shape == expected.shape and error < 1e-4, name
        else:
            np.testing.assert_array_equal(got[name], expected, strict=True)
    return got


@pytest.mark.parametrize("job", ["fastembed", "optimum"])
def test_embeddings(job, tmp_path):
    files = ("onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json")
    paths = [hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in files]
    assert all(array.shape[-1] == 384 for array in run_on_both(job, Path(paths[-1]).parent, tmp_path).values())


def test_rapidocr(tmp_path):
    page = np.full((200, 640, 3), 255, np.uint8)
    for row, line in enumerate(LINES):
        cv2.putText(page, line, (20, 70 + 80 * row), cv2.FONT_HERSHEY_DUPLEX, 1.2, (0, 0, 0), 2)
    cv2.imwrite(str(tmp_path / "page.png"), page)
    assert run_on_both("rapidocr", tmp_path / "page.png", tmp_path)["texts"].tolist() == LINES


def spoken(phonemes):
    """Speech at 16 kHz, from a Piper voice."""
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice, settings = (hf_hub_download("rhasspy/piper-voices", name + ending) for ending in ("", ".json"))
    settings = json.loads(Path(settings).read_text())
    ids = [settings["phoneme_id_map"][sound][0] for sound in "_".join(f"^{phonemes}$")]
    feed = {"input": [ids], "input_lengths": [len(ids)], "scales": np.float32([0, 1, 0])}
    audio = onnxruntime.InferenceSession(voice).run(None, feed)[0].ravel()
    times = np.arange(0, len(audio), settings["audio"]["sample_rate"] / 16000)
    return np.interp(times, np.arange(len(audio)), audio)


def test_silero_vad(tmp_path):
    words, pause = spoken("həloʊ ðɛɹ mɛɹi wɛðɚ"), np.zeros(16000)
    np.save(tmp_path / "audio.npy", np.concatenate([pause, words, pause, words, pause], dtype=np.float32))
    assert len(run_on_both("silero_vad", tmp_path / "audio.npy", tmp_path)["spans"]) == 2
