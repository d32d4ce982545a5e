"""The commands that report: bench, explain and doctor."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import (
    LOOK_UP,
    ROOT,
    assert_mentions,
    assert_refused,
    model_bytes,
    program,
    program_json,
    save_model,
    start,
    without_gpu,
)

LAYER = """g (float[batch,tokens,8] x, float[8,8] w, int64[batch,tokens] mask)
        => (float[batch,tokens,8] y, int64[2] size) {
    [project] p = MatMul(x, w)
    [activate] y = Relu(p)
    [measure] size = Shape(mask)
}"""


def shapes_used(*arguments):
    return {name: tensor["shape"] for name, tensor in program_json("explain", *arguments)["inputs"].items()}


@pytest.mark.parametrize(
    ("flags", "batch", "tokens"),
    [
        ([], 1, 1),
        (["--shapes", "x:2x5x8,mask:2x5"], 2, 5),
        (["--shapes", " x : 2 x 5 X 8 , 'mask':2x5, "], 2, 5),
        (["--shapes", "mask:3x0", "--shapes", "w:8x8"], 3, 0),
        (["mask.npy"], 4, 6),
    ],
)
def test_sizes_spread_to_inputs_that_share_an_axis(flags, batch, tokens):
    np.save("mask.npy", np.ones((4, 6), np.int64))
    assert shapes_used(save_model(LAYER), *flags) == {"x": [batch, tokens, 8], "w": [8, 8], "mask": [batch, tokens]}


@pytest.mark.parametrize("shapes", ["input:0:2x7", "'input:0':2x7", "2x7"])
def test_a_name_may_hold_a_colon(shapes):
    model = onnx.load_from_string(model_bytes(LOOK_UP))
    model.graph.input[0].name = model.graph.node[0].input[1] = "input:0"
    onnx.save(model, "model.onnx")
    assert shapes_used("model.onnx", "--shapes", shapes) == {"input:0": [2, 7]}


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ("y:1x2", ["'y'", "'x', 'w', 'mask'"]),
        ("mask:1,128", ["'128'", "1x128"]),
        ("mask:1x-2", ["mask:1x-2"]),
        ("mask:1xx2", ["mask:1xx2"]),
        ("mask:99999999999x99999999999", ["99999999999"]),
        ("mask:1x2,mask:1x3", ["'mask'", "twice"]),
        ("w:8x9", ["'w'", "[8,9]"]),
    ],
)
def test_refuses_wrong_shapes(shapes, words):
    assert_refused(["bench", save_model(LAYER), "--shapes", shapes], *words)


def test_refuses_a_shape_that_contradicts_a_file():
    np.save("ids.npy", [[0, 1]])
    assert_refused(["bench", save_model(LOOK_UP), "ids.npy", "--shapes", "ids:1x3"], "'ids'", "[1,3]", "[1,2]")


def test_bench_generates_valid_indices_and_reports_its_figures(device):
    report = program_json("bench", save_model(LOOK_UP), "--device", device, "--shapes", "ids:4x100", "--runs", 20)
    assert (report["device"], report["calls"]) == (device, 20)
    ladder = [report["latency_ms"][name] for name in ("min", "p50", "p90", "p95", "p99", "max")]
    assert ladder == sorted(ladder)
    assert min(ladder[0], report["load_ms"], report["first_call_ms"], report["engine_ms"]) > 0


@pytest.mark.parametrize(
    "flags",
    [
        "-e {provider} -m times -t 900 -r 9 -c 3 -x 1 -I -f batch:4 -f tokens:7 -i cache|false model.onnx",
        "--onnx=model.onnx --device {device} --shapes=ids:4x7 --fp16 --warmUp=1 --duration=0 --iterations=9"
        " --noDataTransfers",
    ],
    ids=["perf_test", "trtexec"],
)
def test_bench_takes_the_flags_of_other_tools(device, flags):
    save_model(LOOK_UP)
    report = program_json("bench", *flags.format(device=device, provider=device.replace("gpu", "cuda")).split())
    assert (report["device"], report["calls"], report["inputs"]["ids"]["shape"]) == (device, 9, [4, 7])
    assert report["calls_per_second"] > 0
    assert (report["device_mib"] > 0) == (device == "gpu")


def test_bench_takes_the_test_data_unless_told_to_generate():
    Path("test_data_set_0").mkdir()
    onnx.save_tensor(onnx.numpy_helper.from_array(np.zeros((2, 5), np.int64)), "test_data_set_0/input_0.pb")
    reports = [program_json("bench", save_model(LOOK_UP), "-r", 1, *flags) for flags in ([], ["-I"])]
    assert [report["inputs"]["ids"]["shape"] for report in reports] == [[2, 5], [1, 1]]


def test_bench_refuses_flags_that_cannot_apply():
    assert_refused(["bench", save_model(LOOK_UP), "-f", "length:4"], "'length'")
    assert_refused(["bench", "model.onnx", "-f", "batch"], "batch:8")
    assert_refused(["bench", "model.onnx", "-r", 1, "-t", 1], "--runs", status=2)
    assert_refused(["bench", "model.onnx", "-r", 1, "--duration", 1], "--duration", status=2)


def test_bench_profiles_and_traces_each_kernel(device):
    flags = ["--device", device, "--shapes", "mask:2x64", "--runs", 1, "--profile", "--trace", "trace.json"]
    kernels = program_json("bench", save_model(LAYER), *flags)["kernels"]
    assert sum(kernel["share"] for kernel in kernels) == pytest.approx(1)
    [product] = (kernel for kernel in kernels if kernel["summary"].startswith("product"))
    assert {"name": "project", "op_type": "MatMul"} in product["nodes"]
    assert product["gflop_per_s"] * product["microseconds"] * 1e3 == pytest.approx(2 * 128 * 8 * 8, rel=0.1)
    assert ("roofline_share" in product) == (device == "gpu")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [(event["ph"], event["dur"]) for event in events] == [("X", kernel["microseconds"]) for kernel in kernels]


def test_bench_prints_a_table():
    output = program("bench", save_model(LAYER), "--seconds", 0.01, "--profile")
    assert_mentions(output, "x: float[1,1,8]", "load", "first call", "p99", "engine", "GFLOP/s", "project")


def test_explain_shows_placement_and_fusion(device):
    report = program_json("explain", save_model(LAYER), "--device", device)
    assert {n["name"]: n["device"] for n in report["nodes"]} == {
        "project": device,
        "activate": device,
        "measure": "folded",
    }
    fused = [{node["name"] for node in k["nodes"]} for segment in report["segments"] for k in segment["kernels"]]
    assert {"project", "activate"} in fused
    assert re.search(rf"project +MatMul +{device}", program("explain", "model.onnx", "--device", device))


def test_doctor_describes_the_device(device):
    assert program("doctor", "--device", device).startswith(device.upper())


@without_gpu
def test_doctor_says_what_is_missing_and_fails_only_if_the_gpu_is_required():
    assert_mentions(program("doctor"), "Driver", "NVRTC", "To use a GPU:\n- ")
    assert start("doctor", "--device", "gpu").returncode == 1


def test_the_options_page_matches_the_table():
    listing = program("run", "--help").partition("Keys for --option:")[2]
    entries = re.findall(r"^  (\w+)=(.*?)(?: \(default (.*)\))?\n +(.*)$", listing, re.MULTILINE)
    rows = [
        f"| `{key}` | {values.replace('|', ', ')} | {default or 'none'} | {text} |"
        for key, values, default, text in entries
    ]
    page = (ROOT / "docs" / "options.md").read_text().partition("## Options\n")[2].partition("\n## ")[0]
    assert [line for line in page.splitlines() if line.startswith("| `")] == rows


def test_cache_lists_and_clears_only_its_own_files(tmp_path, monkeypatch):
    folder = tmp_path / "my cache"
    monkeypatch.setenv("GLOWPLUG_CACHE_DIR", str(folder))
    assert "empty" in program("cache", "list")
    folder.mkdir()
    for name in ["0" * 32 + ".glowplug-kernel", "1" * 32 + ".glowplug-kernel", "model.engine"]:
        (folder / name).write_text("1234")
    assert re.search(r"kernel +2 +8$", program("cache", "list"))
    monkeypatch.delenv("GLOWPLUG_CACHE_DIR")
    assert "Deleted 2" in program("cache", "clear", folder)
    assert [path.name for path in folder.iterdir()] == ["model.engine"]
