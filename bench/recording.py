"""The benchmark's cases and results in the suite's terms."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from bench.cases import MODELS, TOLERANCES, Case
from glowplug.tools.configurations import Configuration
from glowplug.tools.contender import Contender
from glowplug.tools.data import read_numpy_set
from glowplug.tools.job import Job
from glowplug.tools.results import Result

_GROUP = "benchmark"


def in_precision(configuration: Configuration, precision: str) -> Configuration:
    name = configuration.name if precision == "fp32" else f"{configuration.name}-{precision}"
    return dataclasses.replace(configuration, name=name, precision=precision)


def job_of(case: Case, configuration: Configuration, threads: int, options: dict[str, str]) -> Job:
    data = read_numpy_set(case.reference_path, MODELS[case.export.name].outputs)
    return Job(case.model_path, configuration, [data], threads, options)


def result_of(case: Case, configuration: Configuration, contender: Contender) -> Result:
    result = Result.of(_name(case), _GROUP, configuration, reference="ort-cpu")
    result.record(contender, TOLERANCES[configuration.precision])
    return result


def write_model_list(path: Path, cases: Sequence[Case]) -> None:
    entries = {
        _name(case): {
            "model_name": _name(case),
            "model_group": _GROUP,
            "working_directory": str(case.export.folder.absolute()),
            "model_path": case.export.path.name,
            "test_data_path": case.data_folder.name,
        }
        for case in cases
    }
    path.write_text(json.dumps(list(entries.values()), indent=2))


def _name(case: Case) -> str:
    """Says only what differs from the defaults."""
    export = case.export
    details = {
        f"batch {case.batch}": case.batch != 1,
        f"{case.tokens} tokens": case.tokens != 128,
        "dynamo": export.exporter == "dynamo",
    }
    return ", ".join([export.name, *(detail for detail, differs in details.items() if differs)])
