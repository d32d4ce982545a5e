"""ONNX's own test cases, which come with its package."""

import json
import unittest
from pathlib import Path

import onnx
import onnx.backend.test
import pytest

import glowplug.backend
from support import ONNX_CASES, ONNX_KNOWN_FAILURES, ROOT, needs_onnx_cases, program, start


def assert_only_strings_left_the_gpu(report):
    assert [line for line in report.splitlines() if "on the CPU" in line and "for string" not in line] == []


@needs_onnx_cases
@pytest.mark.parametrize(
    ("suite", "least"), [("node", 1738), ("pytorch-converted", 82), ("pytorch-operator", 35), ("simple", 21)]
)
def test_suite(device, suite, least):
    flags = ["--rtol=1e-3", "--atol=1e-7", "--known-failures", ONNX_KNOWN_FAILURES, "--json=report.json"]
    result = start("test", ONNX_CASES / suite, "--device", device, *flags, timeout=1800)
    assert result.returncode == 0, result.stdout
    assert json.loads(Path("report.json").read_text())["passed"] >= least
    assert_only_strings_left_the_gpu(result.stdout)


@needs_onnx_cases
@pytest.mark.usefixtures("with_nvrtc")
def test_a_case_of_each_operator_compiles_for_the_gpu():
    folders = sorted((ONNX_CASES / "node").iterdir())
    graphs = ((folder, onnx.load(folder / "model.onnx").graph) for folder in folders)
    by_operator = {graph.node[0].op_type: folder for folder, graph in graphs if len(graph.node) == 1}
    flags = ["--option=gpu_arch=sm_75", "--option=gpu_build_only=true", "--known-failures", ONNX_KNOWN_FAILURES]
    result = start("test", *by_operator.values(), *flags, timeout=600)
    assert result.returncode == 0, result.stdout
    assert_only_strings_left_the_gpu(result.stdout)


@needs_onnx_cases
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_backend_serves_onnxs_own_runner():
    runner = onnx.backend.test.BackendTest(glowplug.backend)
    runner.include(r"^test_(add|gemm|sequence_insert|optional_get|string_split|cast_FLOAT_to|cast_.*_to_FLOAT_).*_cpu$")
    result = unittest.TestResult()
    runner.test_suite.run(result)
    assert result.errors + result.failures == []
    assert result.testsRun - len(result.skipped) > 40


def test_the_operators_page_is_the_registrys():
    assert program("operators") in (ROOT / "docs" / "operators.md").read_text()


@needs_onnx_cases
def test_every_standard_operator_is_supported_or_refused_on_purpose():
    rows = [line.split("|") for line in program("operators").splitlines()[2:]]
    supported = {(row[1].strip(" `"), name.strip()) for row in rows for name in row[2].split(",")}
    schemas = {(schema.domain or "ai.onnx", schema.name) for schema in onnx.defs.get_all_schemas()}
    assert {name for _, name in schemas - supported} == {"Adagrad", "Adam", "Gradient", "ImageDecoder", "Momentum"}
