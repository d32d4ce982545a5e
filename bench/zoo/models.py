"""The models: where each comes from, and what it is called with. Nothing here imports PyTorch."""

import logging
import pkgutil
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from bench.cases import TOLERANCES, Arrays, make_inputs

_MINILM = "Xenova/all-MiniLM-L6-v2"
_HEAD_WIDTH = 64
_FEATURES = 32


@dataclass(frozen=True)
class Entry:
    write: Callable[[Path], object]
    calls: Callable[[], list[Arrays]]
    tolerance: float = TOLERANCES["fp32"]


def _hub_file(repository: str, file: str) -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(repository, file))


def _from_hub(repository: str, file: str) -> Callable[[Path], object]:
    return lambda path: shutil.copy(_hub_file(repository, file), path)


def _from_package(package: str, pattern: str) -> Callable[[Path], object]:
    def write(path: Path) -> None:
        [file] = (file for file in distribution(package).files or [] if file.match(pattern))
        shutil.copy(file.locate(), path)

    return write


def _exported(function: str) -> Callable[[Path], object]:
    return lambda path: pkgutil.resolve_name(f"bench.zoo.exports:{function}")(path)


def _minilm_in_fp16(path: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(_hub_file(_MINILM, "onnx/model.onnx")), keep_io_types=True), path)


def _minilm_in_4_bits(path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(_hub_file(_MINILM, "onnx/model.onnx"), block_size=32, is_symmetric=True)
    logging.disable(logging.INFO)  # a line for each node
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def _forest(path: Path) -> None:
    """500 trees of depth 8, for three classes."""
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestClassifier

    samples = _noise(4000, _FEATURES)
    classes = np.digitize(np.sin(samples[:, :8]).sum(1) + samples[:, 8] * samples[:, 9], [-1, 1])
    forest = RandomForestClassifier(500, max_depth=8, random_state=0).fit(samples, classes)
    onnx.save(to_onnx(forest, samples[:1], options={"zipmap": False}), path)


def _noise(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def _tokens(count: int, highest: int = 30000) -> NDArray[np.int64]:
    return np.random.default_rng(count).integers(1, highest, (1, count))


def _cache(part: str, layers: int, heads: int, length: int) -> Arrays:
    names = [f"past.{layer}.{part}.{kind}" for layer in range(layers) for kind in ("key", "value")]
    return {name: _noise(1, heads, length, _HEAD_WIDTH, seed=seed) / 2 for seed, name in enumerate(names)}


def gpt2_call(past: int, new: int) -> Arrays:
    positions = np.arange(past + new)[None]
    text = {"input_ids": _tokens(new), "attention_mask": np.ones_like(positions), "position_ids": positions[:, past:]}
    return text | _cache("decoder", 12, 12, past)


def decoder_call(layers: int, heads: int, source: int, past: int, new: int) -> Arrays:
    """For an encoder's states of `source` positions."""
    return (
        {"input_ids": _tokens(new), "encoder_states": _noise(1, source, heads * _HEAD_WIDTH) / 4}
        | _cache("decoder", layers, heads, past)
        | _cache("encoder", layers, heads, source if past else 0)
    )


def _merged_calls(layers: int, heads: int, source: int) -> list[Arrays]:
    steps = [(0, 4), (4, 1), (31, 1)]
    return [
        decoder_call(layers, heads, source, *step) | {"use_cache_branch": np.array([step[0] > 0])} for step in steps
    ]


def photograph() -> NDArray[np.float32]:
    picture = make_inputs("detector", 1, 0)["images"][0, :, :480]
    return np.ascontiguousarray((picture / 4 + 0.5).clip(0, 1))


def _printed_page(height: int, width: int, lines: int) -> list[Arrays]:
    from PIL import Image, ImageDraw

    page = Image.new("RGB", (width, height), "white")
    for line in range(lines):
        ImageDraw.Draw(page).text(
            (8, 6 + line * height // lines), f"Invoice {line} is due in May", "black", font_size=28
        )
    return [{"x": np.ascontiguousarray(np.asarray(page, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1)}]


def _phonemes() -> list[Arrays]:
    noise, length, duration_noise = 0, 1, 0
    scales = np.array([noise, length, duration_noise], np.float32)
    return [{"input": _tokens(60, highest=100), "input_lengths": np.array([60]), "scales": scales}]


def _speech() -> list[Arrays]:
    def chunk(rate: int, samples: int) -> dict[str, Any]:
        return {"input": _noise(1, samples) / 4, "state": _noise(2, 1, 128) / 4, "sr": np.array(rate)}

    return [chunk(16000, 576), chunk(8000, 288)]


def _sentence() -> list[Arrays]:
    return [make_inputs("minilm", 1, 128)]


ENTRIES = {
    "gpt2": Entry(_exported("gpt2"), lambda: [gpt2_call(0, 16), gpt2_call(16, 1), gpt2_call(127, 1)]),
    "t5-decoder": Entry(_exported("t5_decoder"), partial(_merged_calls, 6, 8, 64)),
    "whisper-encoder": Entry(_exported("whisper_encoder"), lambda: [make_inputs("whisper", 1, 0)]),
    "whisper-decoder": Entry(_exported("whisper_decoder"), partial(_merged_calls, 4, 6, 1500)),
    "faster-rcnn": Entry(_exported("faster_rcnn"), lambda: [{"image": photograph()}]),
    "piper": Entry(_from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"), _phonemes),
    "silero-vad": Entry(_from_package("silero-vad", "silero_vad.onnx"), _speech),
    "ocr-detector": Entry(_from_package("rapidocr", "*_det_*.onnx"), partial(_printed_page, 480, 640, 8)),
    "ocr-classifier": Entry(_from_package("rapidocr", "*_cls_*.onnx"), partial(_printed_page, 48, 192, 1)),
    "ocr-recogniser": Entry(_from_package("rapidocr", "*_rec_*.onnx"), partial(_printed_page, 48, 320, 1)),
    "forest": Entry(_forest, lambda: [{"X": _noise(1, _FEATURES)}]),
    "minilm-fp16": Entry(_minilm_in_fp16, _sentence, TOLERANCES["fp16"]),
    "minilm-int8": Entry(_from_hub(_MINILM, "onnx/model_quantized.onnx"), _sentence, TOLERANCES["int8"]),
    "minilm-4bit": Entry(_minilm_in_4_bits, _sentence),
}
