"""Runs one library, unmodified, and saves what it computes. Usage: jobs.py JOB onnxruntime|glowplug DATA RESULT.npz"""

import gc
import sys
from pathlib import Path

import numpy as np

SENTENCES = ["A glow plug warms a diesel engine.", "Short.", "Cats sleep for most of the day, and hunt at dusk."]


def fastembed(data):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384, "onnx/model.onnx")
    model = TextEmbedding(name, cache_dir="cache", specific_model_path=str(data))
    return model, {"embeddings": np.stack(list(model.embed(SENTENCES, batch_size=2)))}


def optimum(data):
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(data)(SENTENCES, padding=True, return_tensors="pt")
    model = ORTModelForFeatureExtraction.from_pretrained(data, subfolder="onnx", file_name="model.onnx")
    plain = model(**tokens).last_hidden_state.numpy()
    model.use_io_binding = True
    return model, {"plain": plain, "bound": model(**tokens).last_hidden_state.numpy()}


def rapidocr(data):
    from rapidocr import RapidOCR

    engine = RapidOCR()
    page = engine(str(data))
    return engine, {"texts": np.array(page.txts), "scores": np.array(page.scores), "boxes": page.boxes}


def silero_vad(data):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, audio = load_silero_vad(onnx=True), torch.from_numpy(np.load(data))
    spans = [[span["start"], span["end"]] for span in get_speech_timestamps(audio, model)]
    wide, narrow = model.audio_forward(audio, 16000), model.audio_forward(audio[::2], 8000)
    return model, {"spans": np.array(spans), "at_16k": wide.numpy(), "at_8k": narrow.numpy()}


def main(job, runtime, data, result):
    if runtime == "glowplug":
        import glowplug

        glowplug.as_onnxruntime()
    _model, arrays = globals()[job](Path(data))
    kinds = [kind for kind in map(type, gc.get_objects()) if kind.__name__ == "InferenceSession"]
    np.savez(result, runtimes=sorted({kind.__module__.partition(".")[0] for kind in kinds}), **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
