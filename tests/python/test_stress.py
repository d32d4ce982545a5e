"""`glowplug stress` passes a sound model, and catches planted faults."""

import itertools
import mmap

import numpy as np
import pytest

import glowplug
from glowplug.tools import commands
from glowplug.tools.stress import drift
from support import HAS_GPU, SUBTRACT, assert_mentions, assert_refused, program, save_model

MIB = 2**20


@pytest.fixture
def stress_with(monkeypatch, capsys):
    """Runs it with something done to the outputs of every call, and gives what it prints as it fails."""

    def stress(fault, device="cpu"):
        sound = glowplug.InferenceSession.run
        monkeypatch.setattr(glowplug.InferenceSession, "run", lambda *call: fault(sound(*call)))
        flags = ["--device", device, "--calls=400", "--samples=5", "--loads=0"]
        assert commands.main("stress", [save_model(SUBTRACT), *flags]) == 1
        return capsys.readouterr().out

    return stress


def test_passes_a_sound_model(device):
    calls = 10_000 if device == "cpu" else 400
    output = program(
        "stress", save_model(SUBTRACT), "--device", device, "--calls", calls, "--loads", 20, "--size", "n=0..99"
    )
    assert_mentions(output, f"{calls} calls, 20 loads, 0 mismatches, 0 errors", "8 threads", "host")


def test_catches_a_leak_on_the_host(stress_with):
    kept = []

    def leak(outputs):
        # Fresh pages: the heap of this process has free room that is already resident.
        kept.append(mmap.mmap(-1, MIB // 16, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
        return outputs

    assert_mentions(stress_with(leak), "0 mismatches", "FAILED host memory drifts by 12.")


@pytest.mark.skipif(not HAS_GPU, reason="no GPU")
def test_catches_a_leak_on_the_gpu(stress_with):
    kept = []

    def leak(outputs):
        kept.append(glowplug.OrtValue.ortvalue_from_shape_and_type([MIB // 4], np.uint8, "cuda"))
        return outputs

    assert_mentions(stress_with(leak, "gpu"), "0 mismatches", "FAILED device memory drifts")


def test_catches_one_wrong_answer(stress_with):
    calls = itertools.count()
    output = stress_with(lambda outputs: [-outputs[0]] if next(calls) == 300 else outputs)
    assert_mentions(output, "1 mismatches", "FAILED n=", "'difference'")


def test_memory_that_levels_off_or_steps_once_is_no_drift():
    assert drift([min(epoch, 6) * 100 for epoch in range(20)]) == 0
    assert [drift([0] * step + [100] * (20 - step)) for step in range(20)] == [0] * 20
    assert drift(list(range(20))) == 10


def test_refuses_an_axis_that_the_model_lacks():
    assert_refused(["stress", save_model(SUBTRACT), "--size", "batch=1..4"], "'batch'", ": n")
    assert_refused(["stress", "model.onnx", "--size", "n=4..1"], "n=4..1", status=2)
