"""The parts of the benchmark that decide its verdict. They need no PyTorch."""

import math
from pathlib import Path

import numpy as np
import pytest

from bench.cases import Case, Export, make_inputs, relative_error
from bench.report import Result, Side, geometric_means
from bench.worker import Worker, WorkerError

RIGHT = np.array([3, 4], np.float32)


def result(ours_ms, peer_ms, error=0.0, precision="fp16"):
    case = Case(Export("bert", "seeded", "script", Path()), 1, 128, precision)
    return Result(case, Side("glowplug", ours_ms, None, 1, error), Side("eager", peer_ms, None, 1, 0), [])


def test_the_error_is_the_worst_output_s():
    assert relative_error([RIGHT * 1000, RIGHT + np.float32([0, 1])], [RIGHT * 1000, RIGHT]) == pytest.approx(0.2)


@pytest.mark.parametrize("wrong", [RIGHT * np.nan, RIGHT[None], RIGHT.astype("f2")], ids=["nan", "shape", "type"])
def test_an_unusable_output_never_passes(wrong):
    assert relative_error([RIGHT, wrong], [RIGHT, RIGHT]) == math.inf


def test_a_wrong_answer_has_no_ratio_and_spoils_its_mean():
    results = [result(1, 2), result(1, 8, 5e-3), result(1, 2, precision="fp32"), result(1, 2, 5e-3, "fp32")]
    assert [bool(each.failures) for each in results] == [False, False, False, True]
    assert geometric_means(results) == {"fp16, batch 1": pytest.approx(4)}


def test_every_mask_is_padded():
    mask = make_inputs("bert", batch=8, tokens=128)["attention_mask"]
    assert mask[:, 0].all()
    assert not mask[:, -1].any()


@pytest.mark.parametrize(
    ("generator", "argument", "cause"),
    [("os:_exit", 3, "status 3"), ("builtins:int", "x", "ValueError"), ("time:sleep", 60, "no answer")],
)
def test_a_worker_s_failure_is_reported(generator, argument, cause):
    worker = Worker(generator, argument)
    with pytest.raises(WorkerError, match=cause):
        worker.result(timeout=0.1 if cause == "no answer" else None)
    worker.stop()
