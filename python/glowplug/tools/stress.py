"""`glowplug stress`: threads, random shapes and repeated loads, checked against serial results."""

import ctypes
import gc
import math
import random
import statistics
import threading
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from glowplug.errors import Error, InvalidArgument
from glowplug.session import InferenceSession
from glowplug.tools import memory
from glowplug.tools.data import DataSet, axis_names, generate_inputs
from glowplug.tools.sessions import open_glowplug, run_named
from glowplug.tools.text import one_line, print_table, progress
from glowplug.tools.validation import default_tolerance, worst_output

_EPOCHS = 20  # memory is read after each, while nothing runs
_FAULTS_SHOWN = 10
_DEFAULT_SIZES = (1, 16)


def drift(samples: list[float]) -> float:
    """The growth over the second half that is steady. Caches fill early, and an arena that grows once is no leak."""
    size = len(samples) // 4
    _, second, third, last = (statistics.median(samples[part * size : (part + 1) * size]) for part in range(4))
    return max(0.0, 2 * min(third - second, last - third))


class Stress:
    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._options = {"device": arguments.device, "precision": arguments.precision} | dict(arguments.option)
        self._session = self._load()
        on_gpu = self._session._session.on_gpu
        self._card = self._session._session.device_id if on_gpu else None
        output_types = [port.type for port in self._session.get_outputs()]
        usual = default_tolerance(
            arguments.precision if on_gpu or arguments.precision == "int8" else "fp32", output_types
        )
        self._tolerance = usual if arguments.tolerance is None else arguments.tolerance
        self._samples = self._run_serially()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._faults: list[str] = []
        self._counts = {"calls": 0, "loads": 0, "mismatches": 0, "errors": 0}
        self._worst_error = 0.0

    def execute(self) -> int:
        arguments = self._arguments
        readings: dict[str, list[float]] = {"host": [], "device": []}
        start = time.perf_counter()
        # One thread for each caller throughout: every new thread would bring allocator state of its own.
        with ThreadPoolExecutor(arguments.threads + 1) as pool:
            try:
                for epoch in range(_EPOCHS):
                    self._run_epoch(pool, epoch)
                    self._read_memory(readings)
                    progress(f"[{epoch + 1}/{_EPOCHS}] {self._describe_counts()}, {readings['host'][-1]:.1f} MiB")
            finally:
                self._stopping.set()
        return self._report(readings, time.perf_counter() - start)

    def _load(self) -> InferenceSession:
        return open_glowplug(self._arguments.model, self._options)

    def _run_serially(self) -> list[DataSet]:
        """On a session of its own, so that the threads meet every size anew."""
        session = self._load()
        inputs, ranges = session.get_inputs(), dict(self._arguments.size)
        axes = axis_names(inputs, ranges)
        chooser = random.Random(self._arguments.seed)
        samples = []
        for _ in range(self._arguments.samples):
            sizes = {axis: chooser.randint(*ranges.get(axis, _DEFAULT_SIZES)) for axis in axes}
            label = ", ".join(f"{axis}={size}" for axis, size in sizes.items()) or "fixed shapes"
            values = generate_inputs(inputs, sizes, chooser.getrandbits(32))
            try:
                samples.append(DataSet(values, run_named(session, values), label))
            except Error as error:
                raise InvalidArgument(f"a serial call fails with {label} (--size narrows the range): {error}") from None
        return samples

    def _run_epoch(self, pool: ThreadPoolExecutor, epoch: int) -> None:
        arguments = self._arguments
        deadline = time.perf_counter() + (math.inf if arguments.calls else arguments.seconds / _EPOCHS)

        def quota(total: int) -> int:
            return total * (epoch + 1) // _EPOCHS

        def repeat(kind: str, limit: float, until: float, session: Callable[[], InferenceSession], seed: int) -> None:
            chooser = random.Random(f"{arguments.seed} {epoch} {seed}")
            while not self._stopping.is_set() and self._claim(kind, limit):
                self._call(session, chooser.choice(self._samples))
                if time.perf_counter() > until:
                    return

        calls = quota(arguments.calls) if arguments.calls else math.inf
        tasks = [
            pool.submit(repeat, "calls", calls, deadline, lambda: self._session, seed)
            for seed in range(arguments.threads)
        ]
        tasks.append(pool.submit(repeat, "loads", quota(arguments.loads), deadline, self._load, -1))
        for task in tasks:
            task.result()

    def _claim(self, kind: str, limit: float) -> bool:
        with self._lock:
            has_room = self._counts[kind] < limit
            self._counts[kind] += has_room
            return has_room

    def _call(self, session: Callable[[], InferenceSession], sample: DataSet) -> None:
        try:
            error, complaint = worst_output(run_named(session(), sample.inputs), sample.expected)
        except Error as raised:
            self._note("errors", f"{sample.label}: {raised}")
            return
        with self._lock:
            self._worst_error = max(self._worst_error, error)
        if error > self._tolerance:
            self._note("mismatches", f"{sample.label}: {complaint}")

    def _note(self, kind: str, fault: str) -> None:
        with self._lock:
            self._counts[kind] += 1
            if len(self._faults) < _FAULTS_SHOWN:
                self._faults.append(fault)

    def _read_memory(self, readings: dict[str, list[float]]) -> None:
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # what malloc keeps for later is no leak
        readings["host"].append(memory.host_mib("VmRSS") or 0)
        if self._card is not None:
            readings["device"].append(memory.device_mib(self._card))

    def _describe_counts(self) -> str:
        return ", ".join(f"{count} {kind}" for kind, count in self._counts.items())

    def _report(self, readings: dict[str, list[float]], seconds: float) -> int:
        print(f"{self._arguments.threads} threads on {self._session.get_device_name()} for {seconds:.1f} s")
        print(self._describe_counts())
        print(f"the worst error is {self._worst_error:.1e}, and the tolerance {self._tolerance:g}")
        rows: list[list[Any]] = [["MiB", "start", "halfway", "end", "drift"]]
        faults = list(self._faults)
        for place, samples in readings.items():
            if samples:
                figures = samples[0], samples[_EPOCHS // 2 - 1], samples[-1], drift(samples)
                rows.append([place, *(f"{figure:.1f}" for figure in figures)])
                if drift(samples) > self._arguments.max_drift:
                    faults.append(
                        f"{place} memory drifts by {drift(samples):.1f} MiB, over {self._arguments.max_drift:g}"
                    )
        print_table(rows, left_columns=1)
        for fault in faults:
            print(one_line(f"FAILED {fault}"))
        return 1 if faults else 0
