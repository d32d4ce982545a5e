"""Times one case at a time, with each runtime in a process of its own. Run with `python -m bench.cpu`."""

import argparse
import itertools
import math
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from bench.arguments import CORES, positive
from bench.cases import TOLERANCES
from bench.cpu.peaks import Peaks
from bench.cpu.workloads import GROUPS, Prepared, Workload
from bench.report import Side
from glowplug.tools.configurations import CPU, ORT_CPU, Configuration
from glowplug.tools.contender import Contender, runner_of, take_turns
from glowplug.tools.job import Job
from glowplug.tools.machine import Machine
from glowplug.tools.worker import Worker, WorkerError

_TIMEOUT_SECONDS = 900
_ROW = "{:15}{:>5}{:>6}{:>8}{:>10}{:>9}{:>7}{:>10}{:>7}{:>7}{:>10}{:>7}{:>8}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.cpu", description="Times the CPU provider beside its peers.")
    add = parser.add_argument
    # Without the instructions Glowplug runs in fp32, and OpenVINO emulates them.
    has_bf16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    add("--groups", nargs="+", choices=GROUPS, default=[group for group in GROUPS if has_bf16 or group != "bf16"])
    add("--models", nargs="+", choices={each.name: None for group in GROUPS.values() for each in group})
    add("--batches", nargs="+", type=positive, default=[1, 16], help="default: 1 16")
    add("--threads", nargs="+", type=positive, default=sorted({1, CORES}), help="default: 1 and all cores")
    add("--rounds", type=positive, default=5, help="turns that each side takes; default: 5")
    add("--loads", type=positive, default=3, help="fresh processes for the first result at batch 1; default: 3")
    add("--cache", type=Path, default=Path("build/bench"), help="folder for the models; default: build/bench")
    return parser.parse_args()


def race(workload: Workload, prepared: Prepared, threads: int, rounds: int, loads: int) -> dict[str, Contender]:
    openvino = Configuration("openvino", "openvino", "cpu", workload.precision)
    contenders: dict[str, Contender] = {}
    with ExitStack() as stack:
        for how in (replace(CPU, precision=workload.precision), ORT_CPU, openvino):
            job = Job(prepared.model, how, [prepared.data], threads)
            runner = "bench.cpu.openvino_peer" if how is openvino else runner_of(job)
            starts = []
            for _ in range(1 if how is openvino else loads):
                if how.runtime in contenders:
                    contenders[how.runtime].stop()
                contenders[how.runtime] = contender = Contender(f"{runner}:measure", job)
                stack.callback(contender.stop)
                contender.wait_until_ready(_TIMEOUT_SECONDS)
                starts.append(contender.first_result_s or math.inf)
            contender.first_result_s = statistics.median(starts)
        take_turns(list(contenders.values()), rounds, _TIMEOUT_SECONDS)
    return contenders


def right_sides(contenders: dict[str, Contender], tolerance: float) -> dict[str, Side]:
    """A wrong answer has no speed."""
    sides = {}
    for runtime, contender in contenders.items():
        side = Side.of(contender)
        if side and side.error < tolerance:
            sides[runtime] = side
        else:
            cause = f"its error is {side.error:.1e}" if side else " ".join(str(contender.crash).split())[:200]
            print(f"{runtime} failed: {cause}", file=sys.stderr)
    return sides


def figures(prepared: Prepared, contenders: dict[str, Contender], sides: dict[str, Side], peaks: Peaks) -> list[str]:
    ours, ort, openvino = sides["glowplug"], sides["ort"], sides.get("openvino")
    our_mib, ort_mib = (contenders[runtime].rounds[-1].host_mib for runtime in ("glowplug", "ort"))
    return [
        f"{ours.ms:.4g}",
        f"{ours.error:.1e}",
        f"{ort.ms / ours.ms:.2f}",
        f"{openvino.ms / ours.ms:.2f}" if openvino else "-",
        f"{prepared.flops / ours.ms / 1e6 / peaks.gflops:.0%}",
        f"{prepared.bytes / ours.ms / 1e6 / peaks.gigabytes_per_second:.0%}",
        f"{ours.first_result_s * 1e3:.0f}",
        f"{ort.first_result_s / ours.first_result_s:.2f}",
        f"{ort_mib / our_mib:.2f}" if our_mib and ort_mib else "-",
    ]


def measure_group(group: str, arguments: argparse.Namespace, peaks: dict[int, Peaks]) -> bool:
    ratios = defaultdict(list)
    is_right = True
    for workload, batch in itertools.product(GROUPS[group], arguments.batches):
        if (arguments.models and workload.name not in arguments.models) or (batch > 1 and not workload.batches):
            continue
        with ExitStack() as stack:
            worker = Worker("bench.cpu.workloads:prepare", workload, batch, arguments.cache, CORES)
            stack.callback(worker.stop)
            try:
                prepared = worker.result(_TIMEOUT_SECONDS)
            except WorkerError as error:
                print(f"{workload.name} FAILED: {error}", flush=True)
                is_right = False
                continue
        for threads in arguments.threads:
            contenders = race(workload, prepared, threads, arguments.rounds, arguments.loads if batch == 1 else 1)
            sides = right_sides(contenders, TOLERANCES[workload.precision])
            if not {"glowplug", "ort"} <= sides.keys():
                print(f"{workload.name} FAILED", flush=True)
                is_right = False
                continue
            cells = figures(prepared, contenders, sides, peaks[threads])
            print(_ROW.format(workload.name, workload.precision, batch, threads, *cells), flush=True)
            ratios[batch, threads].append(sides["ort"].ms / sides["glowplug"].ms)
    for (batch, threads), each in ratios.items() if is_right else ():
        if len(each) > 1:
            print(f"{group}, batch {batch}, threads {threads}: geometric mean {statistics.geometric_mean(each):.2f}")
    return is_right


def main() -> int:
    arguments = parse_arguments()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    run = Machine.describe(0).new_run({package: version(package) for package in ("onnxruntime", "openvino")}, {})
    print(", ".join([run.machine_kind, *(f"{package} {number}" for package, number in run.versions.items())]))
    peaks = {threads: Peaks.measure(threads, arguments.cache) for threads in arguments.threads}
    for threads, peak in peaks.items():
        print(f"threads {threads}: {peak.gflops:.0f} GFLOP/s, {peak.gigabytes_per_second:.1f} GB/s")
    names = "model type batch threads ms error ort openvino flops bytes first load memory"
    print(_ROW.format(*names.split()), flush=True)
    verdicts = [measure_group(group, arguments, peaks) for group in arguments.groups]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
