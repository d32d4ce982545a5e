"""`glowplug suite`: runs every model in every configuration, stores the results, and judges them."""

import fnmatch
import hashlib
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from glowplug.errors import InvalidArgument
from glowplug.tools import configurations, trtexec
from glowplug.tools.baseline import find_baseline, new_failures, slowdown
from glowplug.tools.configurations import CPU, ORT_CPU, Configuration
from glowplug.tools.history import History
from glowplug.tools.machine import Machine
from glowplug.tools.measurement import Settings, Subject, in_groups, measure, prepare
from glowplug.tools.model_list import Model, read_models
from glowplug.tools.results import Result, Run, now, speed_ups
from glowplug.tools.text import one_line, print_table, progress

_RETRIES_OF_A_SLOWDOWN = 2
_COLUMNS = {
    "error": ".1e",
    "p50_ms": ".4g",
    "p99_ms": ".4g",
    "device_ms": ".4g",
    "calls_per_second": ".1f",
    "cold_load_s": ".2f",
    "warm_load_s": ".2f",
    "host_mib": ".0f",
    "device_mib": ".0f",
}

Case = tuple[str, str]


class Suite:
    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._models = read_models(arguments.list)
        options = dict(arguments.option)
        card = options.get("device_id", "0")
        if not card.isdecimal():
            raise InvalidArgument(f"device_id must be a number, got '{card}'")
        self._machine = Machine.describe(int(card))
        self._installed = configurations.installed(has_gpu=not self._machine.gpu_problem)
        self._chosen = self._choose(arguments.configurations)
        threads = arguments.threads or self._machine.facts["cores"]
        self._settings = Settings(threads, options, arguments.rounds, arguments.round_seconds, arguments.timeout)
        if not any(model.can_run_in(each.precision) for model in self._models for each in self._chosen):
            raise InvalidArgument("int8 needs a calibration_table, and no model has one")
        self._to_beat: dict[Case, Result] = {}

    def execute(self) -> int:
        with closing(History(self._arguments.history, create=True)) as history:
            run = self._start(history)
            before = self._read_baseline(history, run)
            done = {result.case for result in history.results(run, with_kernels=False)}
            if done:
                progress(f"resuming run {run.id}, which has {len(done)} results; --restart begins anew")
            for results in self._measure_all(done):
                history.save(run, *results)
            run.finished = now()
            history.save(run)
            results = history.results(run, with_kernels=False)
        _print_results(run, results)
        return self._judge(before, results)

    def _choose(self, patterns: list[str]) -> list[Configuration]:
        by_name = {each.name: each for each in self._installed}
        for pattern in patterns:
            if not fnmatch.filter(by_name, pattern):
                gpu = f"; the GPU cannot be used: {self._machine.gpu_problem}" if self._machine.gpu_problem else ""
                raise InvalidArgument(f"no configuration matches '{pattern}'; there are {', '.join(by_name)}{gpu}")
        return [each for each in self._installed if any(fnmatch.fnmatch(each.name, pattern) for pattern in patterns)]

    def _start(self, history: History) -> Run:
        """A run that was cut short goes on if nothing has changed since."""
        arguments = self._arguments
        names = [each.name for each in self._chosen]
        settings = vars(self._settings) | {"configurations": names, "models": _fingerprint(self._models)}
        origin = {"git_commit": arguments.commit, "branch": arguments.branch, "build_url": arguments.build_url}
        run = self._machine.new_run(_peer_versions(self._installed), settings, **origin)
        alike = [old for old in history.runs() if _conditions(old) == _conditions(run)]
        return alike[-1] if alike and not alike[-1].finished and not arguments.restart else run

    def _read_baseline(self, history: History, run: Run) -> list[Result]:
        if not self._arguments.baseline:
            return []
        baseline = find_baseline(history.runs(), self._arguments.baseline, run.machine_kind)
        if baseline is None:
            progress(f"there is no baseline yet: no run has finished on {run.machine_kind}")
            return []
        results = history.results(baseline, with_kernels=False)
        if baseline.machine_kind == run.machine_kind:
            self._to_beat = {result.case: result for result in results}
            progress(f"the baseline is run {baseline.id} of {baseline.started}")
        else:
            progress(f"run {baseline.id} was made on {baseline.machine_kind}, so only failures are compared")
        return results

    def _measure_all(self, done: set[Case]) -> Iterator[list[Result]]:
        references = [ORT_CPU] * (ORT_CPU in self._installed) + [CPU]
        for number, model in enumerate(self._models, start=1):
            possible = (each for each in self._chosen if model.can_run_in(each.precision))
            groups = in_groups([each for each in possible if (model.name, each.name) not in done])
            subject = prepare(model, references, self._settings) if groups else ""
            for group in groups:
                progress(f"[{number}/{len(self._models)}] {model.name}: {', '.join(each.name for each in group)}")
                if isinstance(subject, str):
                    yield [Result.of(model.name, model.group, each, failure=subject) for each in group]
                else:
                    measured = zip(group, measure(subject, group, self._settings), strict=True)
                    yield [self._confirm(subject, configuration, result) for configuration, result in measured]

    def _confirm(self, subject: Subject, configuration: Configuration, result: Result) -> Result:
        """A slowdown counts only if fresh processes show it too."""
        for _ in range(_RETRIES_OF_A_SLOWDOWN):
            if cause := slowdown(self._to_beat.get(result.case), result):
                progress(f"timing {configuration.name} again: {cause}")
                [result] = measure(subject, [configuration], self._settings)
        return result

    def _judge(self, before: list[Result], results: list[Result]) -> int:
        new = new_failures(before, results)
        lines = [
            f"{'FAILED' if result in new else 'still failing'} {', '.join(result.case)}: {result.failure}"
            for result in results
            if result.failure
        ]
        slow = [
            f"SLOWER {', '.join(result.case)}: {cause}"
            for result in results
            if (cause := slowdown(self._to_beat.get(result.case), result))
        ]
        for line in lines + slow:
            print(one_line(line))
        counts = f"{len(results) - len(lines)} passed, {len(lines)} failed"
        print(counts + (f", {len(new)} of them new; {len(slow)} slower" if before else ""))
        return 1 if new or slow else 0


def _peer_versions(installed: list[Configuration]) -> dict[str, str]:
    versions = {}
    if ORT_CPU in installed:
        import onnxruntime

        versions["onnxruntime"] = onnxruntime.__version__
    if any(each.runtime == "trtexec" for each in installed):
        versions["tensorrt"] = trtexec.version()
    return versions


def _conditions(run: Run) -> tuple[object, ...]:
    return run.machine, run.versions, run.settings, run.git_commit, run.branch


def _fingerprint(models: list[Model]) -> str:
    """Changes with the list, with any model or data file, and with this build of Glowplug."""
    files = [*Path(__file__).parents[1].glob("_core*.so"), *(model.path for model in models if not model.problem)]
    files += [file for model in models for folder in model.data_folders for file in sorted(folder.iterdir())]
    changed = [file.stat().st_mtime_ns for file in files if file.is_file()]
    return hashlib.sha256(repr((models, changed)).encode()).hexdigest()[:16]


def _print_results(run: Run, results: list[Result]) -> None:
    print(f"run {run.id} on {run.machine_kind}")
    rows = [["model", "configuration", "status", *_COLUMNS]]
    for result in results:
        figures = [(getattr(result, name), spec) for name, spec in _COLUMNS.items()]
        cells = ["-" if figure is None else format(figure, spec) for figure, spec in figures]
        rows.append([*result.case, "FAILED" if result.failure else "ok", *cells])
    print_table(rows, left_columns=3)
    for pair in speed_ups(results):
        print(one_line(f"{pair['model']}: {pair['ours']} has {pair['ratio']:.2f}x the speed of {pair['peer']}"))
