"""The command line."""

import argparse
import functools
import itertools
import os
from pathlib import Path

import glowplug
from bench.cases import MODELS, TOLERANCES, Case, Export
from glowplug.tools.commands import pair

CORES = len(os.sched_getaffinity(0))

_PRETRAINED_ON_CPU = ("minilm", "bert", "vit", "resnet50")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description="Times Glowplug beside its peers.")
    add = parser.add_argument
    add("--device", choices=["gpu", "cpu"], help="default: the GPU if one works")
    add("--models", nargs="+", choices=MODELS, default=[name for name, model in MODELS.items() if model.is_default])
    add("--batches", nargs="+", type=_batch, default=[1], metavar="N|large", help="default: 1")
    add("--tokens", type=positive, default=128, help="length of text inputs; default: 128")
    add("--precisions", nargs="+", choices=TOLERANCES, help="default: fp16 on the GPU, fp32 on the CPU")
    add("--exporters", nargs="+", choices=["script", "dynamo"], default=["script"], help="default: script")
    add("--weights", choices=["pretrained", "seeded"], help="default: on the CPU, pretrained for the first four models")
    add_pairs = functools.partial(add, action="append", type=pair, default=[])
    add_pairs("--weights-file", metavar="MODEL=FILE", help="weights saved by python -m bench.weights")
    add_pairs("--option", metavar="KEY=VALUE", help="a further option for Glowplug")
    add("--threads", type=positive, default=CORES, help="for both sides on the CPU; default: all cores")
    add("--rounds", type=positive, help="turns that each side takes; default: 1 on the GPU, 7 on the CPU")
    add("--no-peer", action="store_true", help="time and check Glowplug alone")
    add("--compile-mode", choices=["default", "max-autotune-no-cudagraphs"], default="default")
    add("--profile", action="store_true", help="also print the time of each of Glowplug's kernels")
    add("--timeout", type=positive, default=120, metavar="SECONDS", help="for each load or round; default: 120")
    add("--cache", type=Path, default=Path("build/bench"), help="folder for the exports; default: build/bench")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--history", type=Path, metavar="FILE", help="also add the results to this history of glowplug suite")
    add("--model-list", type=Path, metavar="FILE", help="only export, and write a list for glowplug suite")
    arguments = parser.parse_args()

    for name, file in arguments.weights_file:
        if name not in MODELS or not os.path.isfile(file):
            parser.error(f"--weights-file needs one of the models and a file that exists, got {name}={file}")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no folder {arguments.json.parent}")
    if reserved := {"device", "precision", "threads"} & dict(arguments.option).keys():
        parser.error(f"--option {reserved.pop()} would not reach the peer: use --device, --precisions or --threads")
    arguments.device = arguments.device or glowplug.get_device().lower()
    on_gpu = arguments.device == "gpu"
    arguments.precisions = arguments.precisions or ["fp16" if on_gpu else "fp32"]
    arguments.rounds = arguments.rounds or (1 if on_gpu else 7)
    arguments.option = dict(arguments.option) | {"threads": str(arguments.threads)}
    return arguments


def selected_cases(arguments: argparse.Namespace) -> list[Case]:
    exports = [
        Export.cached_in(arguments.cache, name, _weights(arguments, name), exporter)
        for name, exporter in itertools.product(arguments.models, arguments.exporters)
    ]
    cases = (
        Case(export, batch or MODELS[export.name].large_batch, arguments.tokens, precision)
        for precision, batch, export in itertools.product(arguments.precisions, arguments.batches, exports)
    )
    return list(dict.fromkeys(cases))


def _weights(arguments: argparse.Namespace, name: str) -> str | Path:
    if file := dict(arguments.weights_file).get(name):
        return Path(file)
    if arguments.weights:
        return str(arguments.weights) if MODELS[name].hub_name else "seeded"
    return "pretrained" if arguments.device == "cpu" and name in _PRETRAINED_ON_CPU else "seeded"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive number, got {text!r}")
    return int(text)


def _batch(text: str) -> int | None:
    return None if text == "large" else positive(text)
