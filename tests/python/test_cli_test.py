"""`glowplug test`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import onnx
import pytest

from support import SUBTRACT, assert_mentions, assert_refused, model_bytes, program, random_floats, start

A, B = random_floats(2, 3), random_floats(2, 3, seed=1)
ENDLESS = """g (float[n,3] a, float[n,3] b) => (float[n,3] y) {
    y = Loop(, , a) <body = again (int64 i, bool go, float[n,3] x) => (bool on, float[n,3] next) {
        on = Identity(go)  next = Neg(x)
    }>
}"""


def add_case(name, *, graph=SUBTRACT, error=0, data_sets=1, names=("", "")):
    folder = Path("cases", f"test_{name}")
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model_bytes(graph))
    for index in range(data_sets):
        data = folder / f"test_data_set_{index}"
        data.mkdir()
        a, expected = A + index, A + index - B
        expected[1, 2] += error if index == data_sets - 1 else 0
        inputs = (B, a) if names[0] == "b" else (a, B)
        for file, array, label in zip(
            ("input_0", "input_1", "output_0"), (*inputs, expected), (*names, ""), strict=True
        ):
            onnx.save_tensor(onnx.numpy_helper.from_array(array, label), data / f"{file}.pb")
    return folder


def summary(*arguments):
    result = start("test", "cases", *arguments)
    last = result.stdout.splitlines()[-1]
    assert (result.returncode == 0) == (", 0 failed" in last)
    return last


def test_finds_cases_at_any_depth_binds_by_name_and_leaves_dot_files_alone(device):
    folder = add_case("plain", data_sets=5)
    add_case("deep/named", names=("b", "a"))
    (folder / "._model.onnx").write_text("not a model")
    (folder / ".checkpoints").mkdir()
    assert summary("--device", device, "-j2", "-c3", "-r2") == "2 passed, 0 failed, 0 skipped"
    assert summary("-n", "named", "-e", "cpu", "-A", "-M", "-o", "0") == "1 passed, 0 failed, 0 skipped"


def test_a_mismatch_shows_the_output_and_the_worst_element():
    add_case("off", error=1, data_sets=3)
    right = (A + 2 - B)[1, 2]
    words = "FAILED off", "test_data_set_2", "'difference'", "[1,2]", f"expected {right + 1:.6g}", f"got {right:.6g}"
    assert_mentions(start("test", "cases").stdout, *words)


@pytest.mark.parametrize(
    ("flags", "config", "passes"),
    [
        ([], None, True),
        (["-t", "1e-6"], None, False),
        (["--atol", "1e-3"], None, True),
        (["-t", "0", "-a", "0"], "\ufeffper_sample_tolerance: 1e-3\r\n", True),
        ([], "per_sample_tolerance:0\nrelative_per_sample_tolerance : 0", False),
        ([], "per_sample_tolerance: much", False),
    ],
)
def test_tolerances(flags, config, passes):
    folder = add_case("close", error=5e-4)
    if config:
        (folder / "config.txt").write_text(config, encoding="utf-8")
    assert summary(*flags).startswith("1 passed") == passes


def test_bad_cases_fail_and_the_rest_still_run():
    add_case("endless", graph=ENDLESS)
    add_case("no_data", data_sets=0)
    (add_case("truncated <&>") / "model.onnx").write_bytes(model_bytes(SUBTRACT)[:40])
    add_case("valid")
    assert summary("-j1", "--timeout=2", "--json=r.json", "--junit=r.xml") == "1 passed, 3 failed, 0 skipped"
    messages = {case["name"]: case["message"] for case in json.loads(Path("r.json").read_text())["cases"]}
    assert_mentions(messages["endless"], "within 2 s")
    assert_mentions(messages["truncated <&>"], "model.onnx")
    failures = {case.get("name"): case[0].get("message") for case in ElementTree.parse("r.xml").getroot() if len(case)}
    assert failures == {name: message for name, message in messages.items() if message}


def test_a_worker_that_crashes_is_replaced():
    add_case("endless", graph=ENDLESS)
    add_case("valid")
    command = [sys.executable, "-m", "glowplug", "test", "cases", "-j1", "--timeout=60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as runner:
        children = Path(f"/proc/{runner.pid}/task/{runner.pid}/children")
        while not children.read_text():
            time.sleep(0.01)
        os.kill(int(children.read_text()), signal.SIGSEGV)
        assert_mentions(runner.stdout.read(), "FAILED endless: crashed: Segmentation fault", "1 passed, 1 failed")


def test_a_known_failure_is_skipped_and_reported_once_it_passes():
    add_case("broken", error=1)
    add_case("mended")
    Path("known.txt").write_text("# a comment\r\ntest_broken  # why\r\nmended\r\n")
    lines = program("test", "cases", "--known-failures", "known.txt").splitlines()
    assert lines == ["passed mended: it is listed as a known failure", "1 passed, 0 failed, 1 skipped"]


def test_a_run_of_nothing_is_an_error():
    Path("empty").mkdir()
    add_case("valid")
    assert_refused(["test", "absent"], "absent")
    assert_refused(["test", "empty"], "no .onnx")
    assert_refused(["test", "cases", "-n", "vaild"], "vaild")
