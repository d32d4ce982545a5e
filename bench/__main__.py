"""Prepares every case in parallel, then times them one at a time on an otherwise idle machine."""

import functools
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version

from bench import recording, report
from bench.arguments import CORES, parse_arguments, selected_cases
from bench.cases import Case, Export
from glowplug.tools import memory
from glowplug.tools.configurations import CPU, ORT_CPU, Configuration, on_gpu
from glowplug.tools.contender import Contender, take_turns
from glowplug.tools.history import History
from glowplug.tools.machine import Machine
from glowplug.tools.results import Run, now
from glowplug.tools.worker import Worker, WorkerError

_PREPARING_THREADS = min(4, CORES)


class Benchmark(ExitStack):
    """Leaving it stops every worker."""

    def __init__(self, arguments: Namespace, run: Run) -> None:
        super().__init__()
        self._arguments, self._run = arguments, run
        self._history = History(arguments.history, create=True) if arguments.history else None
        self._gpu_peers: dict[Case, Contender] = {}
        self._card = int(arguments.option.get("device_id", 0))
        self._export_failures: dict[Export, str] = {}

    def start_gpu_peers(self, cases: list[Case]) -> None:
        settings = self._arguments.compile_mode, _PREPARING_THREADS
        for case in cases:
            self._gpu_peers[case] = self._stop_later(
                Contender("bench.torch_peer:measure", case.for_gpu_peer, *settings)
            )

    def prepare(self, cases: list[Case]) -> None:
        missing: dict[Export, list[Case]] = {}
        for case in [*cases, *(case.for_gpu_peer for case in self._gpu_peers)]:
            if not case.reference_path.exists():
                missing.setdefault(case.export, []).append(case)
        with ThreadPoolExecutor(max(1, CORES // 2)) as pool:
            list(pool.map(self._export, missing.values()))
        for peer in self._gpu_peers.values():
            peer.wait_until_ready(timeout=None)

    def measure(self, case: Case) -> report.Result:
        arguments = self._arguments
        if case.export in self._export_failures:
            return report.Result(case, None, None, [self._export_failures[case.export]])
        gpu_peer = self._gpu_peers.get(case)
        idle_mib = self._context_mib + self._used_mib() if gpu_peer else 0
        sides = self._start_sides(case)
        take_turns(list(sides.values()), arguments.rounds, arguments.timeout)
        device_mib = self._used_mib() - idle_mib if gpu_peer else 0
        for side in sides.values():
            side.stop()
        if self._history:
            self._history.save(self._run, *(recording.result_of(case, *side) for side in sides.items()))
        ours, peer, *_ = *map(report.Side.of, sides.values()), None
        if arguments.profile and ours:
            self._print_kernels(case)
        crashes = [f"{how.runtime}: {side.crash}" for how, side in sides.items() if side.crash]
        return report.Result(case, ours, peer, crashes, report.Costs.of(ours, gpu_peer, device_mib))

    def finish(self) -> None:
        self._run.finished = now()
        if self._history:
            self._history.save(self._run)

    def _start_sides(self, case: Case) -> dict[Configuration, Contender]:
        """Glowplug's first."""
        arguments = self._arguments
        on_cpu = [
            recording.in_precision(each, case.precision) for each in (CPU, ORT_CPU)[: 1 if arguments.no_peer else 2]
        ]
        sides = {}
        for configuration in on_cpu if arguments.device == "cpu" else [on_gpu(case.precision)]:
            job = recording.job_of(case, configuration, arguments.threads, arguments.option)
            sides[configuration] = self._stop_later(Contender.of(job))
            sides[configuration].wait_until_ready(arguments.timeout)
        if case in self._gpu_peers:
            precision = case.for_gpu_peer.precision
            sides[Configuration(f"torch-{precision}", "torch", "gpu", precision)] = self._gpu_peers[case]
        return sides

    def _used_mib(self) -> float:
        return memory.device_mib(self._card)

    @functools.cached_property
    def _context_mib(self) -> float:
        before = self._used_mib()
        worker = Worker("bench.__main__:used_beside_a_new_context", self._card)
        try:
            return float(worker.result()) - before
        finally:
            worker.stop()

    def _stop_later(self, contender: Contender) -> Contender:
        self.callback(contender.stop)
        return contender

    def _export(self, cases: list[Case]) -> None:
        worker = Worker("bench.export:prepare", cases, _PREPARING_THREADS)
        try:
            worker.result()
        except WorkerError as error:
            self._export_failures[cases[0].export] = f"exporting: {error}"
        worker.stop()

    def _print_kernels(self, case: Case) -> None:
        options = {"device": self._arguments.device, "precision": case.precision} | self._arguments.option
        flags = ["--profile", "--runs=5", *(f"--option={key}={value}" for key, value in options.items())]
        print(f"\n{case.model_path}, {case.precision}", flush=True)
        files = [case.model_path, *case.data_folder.glob("*.npy")]
        subprocess.run([sys.executable, "-m", "glowplug", "bench", *map(str, files), *flags], check=False)


def used_beside_a_new_context(card: int) -> Iterator[float]:
    yield memory.device_mib(card)


def describe_run(arguments: Namespace) -> Run:
    """Ends the program, with the cause, if the device cannot be used."""
    machine = Machine.describe(int(arguments.option.get("device_id", 0)))
    if arguments.device == "gpu" and machine.gpu_problem:
        sys.exit(f"the GPU cannot be used: {machine.gpu_problem}")
    versions = {package: version(package) for package in ("torch", "transformers", "onnxruntime")}
    return machine.new_run(versions, {"tokens": arguments.tokens, "options": arguments.option})


def main() -> int:
    arguments = parse_arguments()
    run = describe_run(arguments)
    machine = {"hardware": run.machine_kind} | run.versions | run.settings
    arguments.cache.mkdir(parents=True, exist_ok=True)
    cases = selected_cases(arguments)
    start = time.perf_counter()
    results = []
    with Benchmark(arguments, run) as benchmark:
        if arguments.device == "gpu" and not arguments.no_peer and not arguments.model_list:
            benchmark.start_gpu_peers(cases)
        benchmark.prepare(cases)
        if arguments.model_list:
            recording.write_model_list(arguments.model_list, cases)
            return 0 if all(case.reference_path.exists() for case in cases) else 1
        for case in cases:
            elapsed = time.perf_counter() - start
            print(f"[{elapsed:.0f} s] timing {case.export.name}, {case.precision}, batch {case.batch}", file=sys.stderr)
            results.append(benchmark.measure(case))
            if arguments.json:  # after each case, so that a run that is cut short keeps what it has
                report.write_json(arguments.json, machine, results)
        benchmark.finish()
    report.print_results(machine, results)
    return 1 if any(result.failures for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
