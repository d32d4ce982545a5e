"""Loads the models in parallel, then times them one at a time. Run with `python -m bench.zoo`."""

import argparse
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path

import glowplug
from bench.arguments import CORES, positive
from bench.zoo.models import ENTRIES
from bench.zoo.runs import save_thinned
from glowplug.tools.worker import Worker, WorkerError

_ROW = "{:16} {:>8} {:>8} {:>7} {:>6} {:>10} {:>10} {:>6}  {}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.zoo", description="Checks and times published models.")
    add = parser.add_argument
    add("--device", choices=["gpu", "cpu"], default=glowplug.get_device().lower(), help="default: the GPU if one works")
    add("--models", nargs="+", choices=ENTRIES, default=list(ENTRIES))
    add("--threads", type=positive, default=CORES, help="for both sides on the CPU; default: all cores")
    add("--rounds", type=positive, default=3, help="turns that each side takes; default: 3")
    add("--timeout", type=positive, default=600, metavar="SECONDS", help="for each load or round; default: 600")
    add("--cache", type=Path, default=Path("build/bench"), help="folder for the models; default: build/bench")
    add("--save-thinned", type=Path, metavar="FOLDER", help="only write small copies, for a machine with no network")
    add("--thinned", type=Path, metavar="FOLDER", help="use such copies, in which large models have seeded weights")
    arguments = parser.parse_args()
    if arguments.thinned and not arguments.thinned.is_dir():
        parser.error(f"--thinned: there is no folder {arguments.thinned}")
    return arguments


def measure_group(names: list[str], arguments: argparse.Namespace) -> bool:
    """Prints a row for each, and says whether all agree with ONNX Runtime."""
    with ExitStack() as stack:
        workers = {name: Worker("bench.zoo.runs:measure", name, arguments) for name in names}
        for worker in workers.values():
            stack.callback(worker.stop)
        for worker in workers.values():
            worker.wait(arguments.timeout)
        verdicts = [print_row(name, worker, arguments) for name, worker in workers.items()]
    return all(verdicts)


def print_row(name: str, worker: Worker, arguments: argparse.Namespace) -> bool:
    try:
        ready = worker.result(timeout=0)
        turns = [worker.step(arguments.timeout) for _ in range(arguments.rounds)]
    except WorkerError as failure:
        print(f"{name:16} FAILED: {failure}", flush=True)
        return False
    error = max(turn.error for turn in turns)
    ms = {runner: statistics.median(turn.ms[runner] for turn in turns) for runner in turns[0].ms}
    ours, ort = ms.pop("glowplug"), ms.pop("ort")
    agrees = error < ENTRIES[name].tolerance
    others = " ".join(f"{runner} {time:.3f} ms, {time / ours:.2f}x" for runner, time in ms.items())
    verdict = (f"{ort / ours:.2f}x", others) if agrees else ("FAILED", "")
    figures = f"{error:.1e}", ready.compiles, f"{ready.first_s:.2f}", ready.on_cpu, f"{ours:.3f}", f"{ort:.3f}"
    print(_ROW.format(name, *figures, *verdict).rstrip(), flush=True)
    return bool(agrees)


def main() -> int:
    arguments = parse_arguments()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    names = list(dict.fromkeys(arguments.models))
    if arguments.save_thinned:
        arguments.save_thinned.mkdir(parents=True, exist_ok=True)
        for name in names:
            save_thinned(name, arguments)
        return 0
    print(f"device {arguments.device}, threads {arguments.threads}")
    print(_ROW.format("model", "error", "compiles", "first s", "on cpu", "ms", "ort ms", "ratio", "other peers"))
    verdicts = [measure_group(names[first : first + CORES], arguments) for first in range(0, len(names), CORES)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
