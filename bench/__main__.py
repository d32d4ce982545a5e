"""Prepares every case in parallel, then times them one at a time on an otherwise idle machine."""

import subprocess
import sys
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from typing import Any

import glowplug
from bench import report
from bench.arguments import CORES, parse_arguments, selected_cases
from bench.cases import Case, Export
from bench.sessions import Round
from bench.worker import Worker, WorkerError

_PREPARING_THREADS = min(4, CORES)
_SETTLING_SECONDS = 0.1  # lets the other side's thread pool stop spinning


class Contender:
    """One side of a case. Once its worker has failed it is left out."""

    def __init__(self, generator: str, *arguments: object) -> None:
        self._worker = Worker(generator, *arguments)
        self._first_result_s: float | None = None
        self._rounds: list[Round] = []
        self.crash: str | None = None

    def wait_until_ready(self, timeout: float | None) -> None:
        try:
            self._first_result_s = self._worker.result(timeout)
        except WorkerError as error:
            self._give_up(error)

    def take_turn(self, timeout: float) -> None:
        if self.crash:
            return
        time.sleep(_SETTLING_SECONDS)
        try:
            self._rounds.append(self._worker.step(timeout))
        except WorkerError as error:
            self._give_up(error)

    def figures(self) -> report.Side | None:
        return None if self.crash or not self._first_result_s else report.Side.of(self._first_result_s, self._rounds)

    def stop(self) -> None:
        self._worker.stop()

    def _give_up(self, error: WorkerError) -> None:
        self.crash = str(error)
        self.stop()


class Benchmark(ExitStack):
    """Leaving it stops every worker."""

    def __init__(self, arguments: Namespace) -> None:
        super().__init__()
        self._arguments = arguments
        self._gpu_peers: dict[Case, Contender] = {}
        self._export_failures: dict[Export, str] = {}

    def prepare(self, cases: list[Case]) -> None:
        if self._arguments.device == "gpu" and not self._arguments.no_peer:
            settings = self._arguments.compile_mode, _PREPARING_THREADS
            self._gpu_peers = {
                case: self._start("bench.torch_peer:measure", case.for_gpu_peer, *settings) for case in cases
            }
            cases = [*cases, *(case.for_gpu_peer for case in cases)]
        missing: dict[Export, list[Case]] = {}
        for case in cases:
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
        ours = self._start("bench.sessions:glowplug", case, arguments.device, arguments.option)
        ours.wait_until_ready(arguments.timeout)
        peer = self._gpu_peers.get(case)
        if arguments.device == "cpu" and not arguments.no_peer:
            peer = self._start("bench.sessions:onnxruntime", case, arguments.threads)
            peer.wait_until_ready(arguments.timeout)
        sides = [ours, peer] if peer else [ours]
        for side in sides * arguments.rounds:
            side.take_turn(arguments.timeout)
        for side in sides:
            side.stop()
        if arguments.profile and not ours.crash:
            self._print_kernels(case)
        crashes = [side.crash for side in sides if side.crash]
        return report.Result(case, ours.figures(), peer.figures() if peer else None, crashes)

    def _start(self, generator: str, *arguments: object) -> Contender:
        contender = Contender(generator, *arguments)
        self.callback(contender.stop)
        return contender

    def _export(self, cases: list[Case]) -> None:
        worker = Worker("bench.export:prepare", cases, _PREPARING_THREADS)
        try:
            worker.result()
        except WorkerError as error:
            self._export_failures[cases[0].export] = str(error)
        worker.stop()

    def _print_kernels(self, case: Case) -> None:
        options = {"device": self._arguments.device, "precision": case.precision} | self._arguments.option
        flags = ["--profile", "--runs=5", *(f"--option={key}={value}" for key, value in options.items())]
        print(f"\n{case.model_path}, {case.precision}", flush=True)
        _glowplug("bench", case.model_path, *case.data_folder.glob("*.npy"), *flags)


def _glowplug(*arguments: Any, **settings: Any) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([sys.executable, "-m", "glowplug", *arguments], text=True, check=False, **settings)


def describe_machine(arguments: Namespace) -> dict[str, Any]:
    """Ends the program, with the cause, if the device cannot be used."""
    doctor = _glowplug("doctor", "--device", arguments.device, stdout=subprocess.PIPE)
    if doctor.returncode != 0:
        sys.exit(doctor.returncode)
    return {
        "hardware": " ".join(doctor.stdout.splitlines()[0].split()),
        "glowplug": glowplug.__version__,
        **{package: version(package) for package in ("torch", "transformers", "onnxruntime")},
        "tokens": arguments.tokens,
        "options": arguments.option,
    }


def main() -> int:
    arguments = parse_arguments()
    machine = describe_machine(arguments)
    arguments.cache.mkdir(parents=True, exist_ok=True)
    cases = selected_cases(arguments)
    start = time.perf_counter()
    results = []
    with Benchmark(arguments) as benchmark:
        benchmark.prepare(cases)
        for case in cases:
            elapsed = time.perf_counter() - start
            print(f"[{elapsed:.0f} s] timing {case.export.name}, {case.precision}, batch {case.batch}", file=sys.stderr)
            results.append(benchmark.measure(case))
            if arguments.json:  # after each case, so that a run that is cut short keeps what it has
                report.write_json(arguments.json, machine, results)
    report.print_table(machine, results)
    return 1 if any(result.failures for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
