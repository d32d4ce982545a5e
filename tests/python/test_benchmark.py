"""The parts of the benchmark that decide its verdict. They need no PyTorch."""

from pathlib import Path

import pytest

from bench.cases import Case, Export, make_inputs
from bench.report import Result, Side, geometric_means


def result(ours_ms, peer_ms, error=0.0, precision="fp16"):
    case = Case(Export("bert", "seeded", "script", Path()), 1, 128, precision)
    return Result(case, Side("glowplug", ours_ms, None, 1, error), Side("eager", peer_ms, None, 1, 0), [])


def test_a_wrong_answer_has_no_ratio_and_spoils_its_mean():
    results = [result(1, 2), result(1, 8, 5e-3), result(1, 2, precision="fp32"), result(1, 2, 5e-3, "fp32")]
    assert [bool(each.failures) for each in results] == [False, False, False, True]
    assert geometric_means(results) == {"fp16, batch 1": pytest.approx(4)}


def test_every_mask_is_padded():
    mask = make_inputs("bert", batch=8, tokens=128)["attention_mask"]
    assert mask[:, 0].all()
    assert not mask[:, -1].any()
