"""`glowplug suite`: its list, its check, its processes and its verdict."""

import json
import math
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from glowplug.tools.baseline import find_baseline, slowdown
from glowplug.tools.configurations import CPU, installed
from glowplug.tools.data import DataSet
from glowplug.tools.history import History
from glowplug.tools.measurement import Settings, Subject, measure
from glowplug.tools.model_list import Model, read_models
from glowplug.tools.results import Result, Run
from glowplug.tools.validation import Detections, relative_error, worst_output
from glowplug.tools.worker import Worker, WorkerError
from support import SUBTRACT, UNKNOWN_OPERATOR, assert_mentions, assert_refused, random_floats, save_model, start

QUICK = ("--rounds", 2, "--round-seconds", 0, "--threads", 1)
A, B = random_floats(4, 3), random_floats(4, 3, seed=1)
RIGHT = np.float32([3, 4])


def save_case(name, difference=A - B):
    data = Path("models", name, "test_data_set_0")
    data.mkdir(parents=True, exist_ok=True)
    save_model(SUBTRACT, data.parent / "model.onnx")
    for file, array in {"input_0": A, "input_1": B, "output_0": difference}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{file}.pb")
    return {
        "model_name": name,
        "working_directory": f"models/{name}",
        "model_path": "model.onnx",
        "test_data_path": ".",
    }


def save_list(*entries):
    Path("list.json").write_text(json.dumps(entries, indent=1))
    return Path("list.json")


def stored(index=-1):
    history = History(Path("glowplug-history.db"))
    run = history.runs()[index]
    return run, {result.case: result for result in history.results(run)}


def test_checks_and_times_each_model_beside_onnx_runtime(device):
    generated = {"model_name": "generated", "model_path": save_model(SUBTRACT), "sizes": {"n": 5}}
    ours = {"cpu": "cpu", "gpu": "gpu-fp32"}[device]
    flags = ["-e", f"{ours},ort-cpu", "--commit", "abc123", *QUICK]
    ended = start("suite", save_list(save_case("stored"), generated), *flags)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    run, results = stored()
    assert (run.git_commit, bool(run.finished), "onnxruntime" in run.versions) == ("abc123", True, True)
    assert [results[model, ours].reference for model in ("stored", "generated")] == ["test data", "ort-cpu"]
    assert results["generated", ours].inputs == "a: float32[5,3], b: float32[5,3]"
    for configuration, provider in {ours: device, "ort-cpu": "CPUExecutionProvider"}.items():
        result = results["stored", configuration]
        assert (result.error, result.model_group) == (0, "list")
        assert 0 < result.p50_ms <= result.p99_ms
        assert min(result.cold_load_s, result.warm_load_s, result.calls_per_second, result.host_mib) > 0
        assert list(result.providers) == [provider]
        assert [kernel["provider"] for kernel in result.kernels] == [provider]
    assert (results["stored", ours].device_ms is None) == (device == "cpu")


def test_a_wrong_answer_has_no_speed_and_fails_a_baseline_only_when_it_is_new():
    def run_suite():
        return start("suite", "models", "-e", "cpu", "--baseline", "last", "--rounds", 1, "--round-seconds", 0)

    history = History(Path("glowplug-history.db"), create=True)
    save_case("planted", (A - B) * np.float32(1.001))
    first = run_suite()
    assert first.returncode == 1
    assert_mentions(first.stdout, "FAILED planted, cpu", "test_data_set_0", "'difference'", "1.0e-03")
    run, results = stored()
    assert results["planted", "cpu"].p50_ms is None
    assert run_suite().returncode == 0
    history.save(Run(run.machine_kind, finished="yes"), Result.of("planted", "", CPU))
    assert run_suite().returncode == 1


def test_a_slowdown_is_timed_again_and_then_fails():
    save_case("slow")
    assert start("suite", "models", "-e", "cpu", *QUICK).returncode == 0
    run, results = stored()
    results["slow", "cpu"].rounds = {"p1_ms": [1e-9]}
    History(Path("glowplug-history.db")).save(Run(run.machine_kind, branch="fast", finished="yes"), *results.values())
    ended = start("suite", "models", "-e", "cpu", "--baseline", "fast", *QUICK)
    assert (ended.returncode, ended.stderr.count("timing cpu again")) == (1, 2)
    assert_mentions(ended.stdout, "SLOWER slow, cpu")


def timed(rounds):
    return Result.of("model", "", CPU, rounds={"p1_ms": list(rounds)})


def test_a_fifth_more_time_is_a_slowdown_and_noise_is_not():
    random = np.random.default_rng(0)
    for _ in range(100):
        before, after = random.normal(1, 0.015, (2, 7))
        assert not slowdown(timed(before), timed(after * [1, 1, 3, 3, 3, 3, 1]))
        assert slowdown(timed(before), timed(after * 1.2))
    assert not slowdown(timed([1, 1.15, 1.4]), timed([1.2] * 3))


def test_the_baseline_is_the_latest_finished_run_and_of_this_kind_of_machine_if_possible():
    ours, theirs = (Run(kind, branch="main", git_commit=f"{kind}beef", finished="yes") for kind in ("a", "b"))
    runs = [ours, theirs, Run("a", branch="main")]
    assert [find_baseline(runs, name, "a") for name in ("last", "main", "bbee", theirs.id)] == [
        ours,
        ours,
        theirs,
        theirs,
    ]
    assert find_baseline(runs, "last", "c") is None


def test_an_interrupted_run_resumes():
    save_list(*map(save_case, ["first", "second"]))
    arguments = ["suite", "list.json", "-e", "cpu", *map(str, QUICK)]
    with subprocess.Popen([sys.executable, "-m", "glowplug", *arguments], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "second" in line)
        process.send_signal(signal.SIGINT)
        assert_mentions(process.stderr.read(), "resumes")
    cut_short, kept = stored()
    assert (process.returncode, cut_short.finished, list(kept)) == (130, None, [("first", "cpu")])
    assert start(*arguments).returncode == 0
    run, results = stored()
    assert (run.id, len(results), results["first", "cpu"]) == (cut_short.id, 2, kept["first", "cpu"])


def test_a_bad_entry_is_a_failed_row_that_names_the_cause():
    good = save_case("good")
    causes = [
        (7, "expected an object, got 7"),
        ({"model_path": "x"}, "no model_name"),
        (good | {"model_name": "a", "model_path": "gone.onnx"}, "gone.onnx"),
        (good | {"model_name": "b", "model_path": 3}, "model_path must be a string"),
        (good | {"model_name": "c", "test_data_path": "nowhere"}, "nowhere"),
        (good | {"model_name": "d", "tolerence": {}}, "'tolerence'"),
        (good | {"model_name": "e", "tolerance": {"fp16": "1%"}}, "'1%'"),
        (good | {"model_name": "f", "detections": {"outputs": "boxes"}}, "detections"),
        (good | {"model_name": "f"}, "already taken"),
        ({"model_name": "g", "model_path": save_model(UNKNOWN_OPERATOR)}, "Frobnicate"),
    ]
    assert start("suite", save_list(*(entry for entry, _ in causes), good), "-e", "cpu", *QUICK).returncode == 1
    *failed, passed = stored()[1].values()
    assert passed.failure is None
    for result, (_, cause) in zip(failed, causes, strict=True):
        assert_mentions(result.failure, cause)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_reads_the_same_as_windows_saves_it(encoding):
    file = save_list(save_case("café") | {"tolerance": {"fp16": 0.5}})
    clean = read_models(file)
    text = json.dumps(json.loads(file.read_text()), indent=1, ensure_ascii=False).replace('.onnx"', '.onnx "')
    file.write_bytes(f"\n{text}\n\n".replace("\n", "\r\n").encode(encoding))
    assert read_models(file) == clean
    assert not clean[0].problem


def test_refuses_what_it_cannot_start_on():
    Path("broken.json").write_text('[\n{"model_name": "a",}]')
    assert_refused(["suite", "broken.json"], "broken.json", "line 2")
    assert_refused(["suite", save_list(save_case("a")), "-e", "cpu,tpu"], "'tpu'", "ort-cpu")
    assert_refused(["suite", "list.json", "--baseline", "mian"], "'mian'")
    assert_refused(["suite", "list.json", "--rounds", 0], "--rounds", status=2)


@pytest.mark.parametrize(
    ("generator", "argument", "cause"),
    [
        ("os:_exit", 3, "status 3"),
        ("signal:raise_signal", signal.SIGKILL, "Killed"),
        ("builtins:int", "x", "ValueError"),
        ("time:sleep", 60, "time limit"),
    ],
)
def test_a_worker_s_failure_is_reported(generator, argument, cause):
    worker = Worker(generator, argument)
    with pytest.raises(WorkerError, match=cause):
        worker.result(timeout=0.1 if cause == "time limit" else None)
    worker.stop()


def test_the_error_is_the_worst_output_s():
    assert relative_error([RIGHT * 1000, RIGHT + np.float32([0, 1])], [RIGHT * 1000, RIGHT]) == pytest.approx(0.2)
    assert relative_error(np.array([2**53 + 1, 1]), np.array([2**53, 1])) == 0.5
    assert relative_error([{"a": 3.0, "b": 5.0}], [{"b": 4.0, "a": 3.0}]) == pytest.approx(0.2)
    assert relative_error(np.float32([np.nan, np.inf, 1]), np.float32([np.nan, np.inf, 2])) == 0.5


@pytest.mark.parametrize("wrong", [RIGHT * np.nan, RIGHT * np.inf, RIGHT[None], RIGHT.astype("f2"), [RIGHT], None])
def test_an_unusable_output_never_passes(wrong):
    assert relative_error([RIGHT, wrong], [RIGHT, RIGHT]) == math.inf


def test_detections_may_come_in_any_order_but_must_stay_together():
    expected = {"boxes": random_floats(2, 30, 4) * 500, "labels": np.arange(60).reshape(2, 30) % 7}
    order = np.random.default_rng(0).permutation(30)
    shuffled = {name: array[:, order] for name, array in expected.items()}
    detections = Detections(("boxes", "labels"), axis=1)
    assert worst_output(shuffled, expected, detections)[0] == 0
    assert worst_output(shuffled, expected)[0] > 0.5
    assert worst_output(shuffled | {"labels": expected["labels"]}, expected, detections)[0] > 0.1


def test_runs_trtexec_and_checks_its_outputs(monkeypatch):
    stand_in = shlex.join([sys.executable, str(Path(__file__).with_name("stand_in_trtexec.py"))])
    Path("trtexec").write_text(f'#!/bin/sh\nexec {stand_in} "$@"\n')
    Path("trtexec").chmod(0o755)
    monkeypatch.setenv("PATH", f"{os.getcwd()}:{os.environ['PATH']}")
    monkeypatch.setattr("glowplug.tools.memory.device_mib", lambda card: 0)
    configurations = {each.name: each for each in installed(has_gpu=True)}
    a = A * np.float32([1, np.inf, np.nan])

    def run(name, expected):
        data = [DataSet({"a": a, "b": B}, {"difference": expected})]
        model = Model("model", "", Path(save_model(SUBTRACT)).absolute())
        subject = Subject(model, data, "", ("a", "b"), ["tensor(float)"])
        return measure(subject, [configurations[name]], Settings(1, {}, 1, 0, 60))[0]

    right = run("trtexec-fp32", a - B)
    assert (right.failure, right.p50_ms, right.device_ms) == (None, 3, 2)
    assert_mentions(run("trtexec-fp16", a + B).failure, "wrong answer")
    assert_mentions(run("trtexec-bf16", a - B).failure, "Unknown option: --bf16")
