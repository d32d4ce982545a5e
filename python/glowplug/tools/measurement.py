"""Checks and times one model in each configuration, every one in processes of its own."""

import dataclasses
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from glowplug.errors import InvalidArgument
from glowplug.session import NodeArg
from glowplug.tools import memory
from glowplug.tools.configurations import Configuration
from glowplug.tools.contender import Contender, runner_of, take_turns
from glowplug.tools.data import DataSet, free_axes, generate_inputs, read_data_set
from glowplug.tools.job import Job
from glowplug.tools.model_list import Model
from glowplug.tools.results import Result
from glowplug.tools.sessions import open_session, run_named
from glowplug.tools.validation import default_tolerance, describe
from glowplug.tools.worker import Worker, WorkerError


@dataclass(frozen=True)
class Settings:
    threads: int
    options: dict[str, str]
    rounds: int
    round_seconds: float
    timeout: float


@dataclass(frozen=True)
class Subject:
    """A model with its data."""

    model: Model
    data_sets: list[DataSet]
    reference: str
    dynamic_inputs: tuple[str, ...]
    output_types: list[str]


def prepare(model: Model, references: list[Configuration], settings: Settings) -> Subject | str:
    """The first of the references that can run the model supplies the outputs that are not stored. Else the cause."""
    problem = model.problem
    for reference in () if problem else references:
        worker = Worker(f"{__name__}:load_subject", model, Job(model.path, reference, [], settings.threads))
        try:
            subject: Subject = worker.result(settings.timeout)
            return subject
        except WorkerError as error:
            problem = f"preparing the data: {error}"
        finally:
            worker.stop()
    return problem


def load_subject(model: Model, job: Job) -> Iterator[Subject]:
    session = open_session(job)
    inputs, outputs = (
        [NodeArg(p.name, p.type, p.shape) for p in ports] for ports in (session.get_inputs(), session.get_outputs())
    )
    stored = [read_data_set(folder, inputs, outputs) for folder in model.data_folders]
    data_sets = stored or [DataSet(generate_inputs(inputs, model.sizes), {})]
    reference = "test data" if all(data.expected for data in data_sets) else job.configuration.name
    data_sets = [
        dataclasses.replace(data, expected=data.expected or run_named(session, data.inputs)) for data in data_sets
    ]
    names = [port.name for port in outputs]
    for name in [*data_sets[0].expected, *(model.detections.outputs if model.detections else ())]:
        if name not in names:
            raise InvalidArgument(f"the model has no output '{name}'; its outputs are {', '.join(names)}")
    dynamic_inputs = tuple(port.name for port in inputs if free_axes(port))
    yield Subject(model, data_sets, reference, dynamic_inputs, [port.type for port in outputs])


def in_groups(configurations: list[Configuration]) -> list[list[Configuration]]:
    """Those on the CPU take turns. One on the GPU has the card's memory to itself."""
    on_cpu = [each for each in configurations if each.device == "cpu"]
    return [on_cpu] * bool(on_cpu) + [[each] for each in configurations if each.device == "gpu"]


def measure(subject: Subject, group: list[Configuration], settings: Settings) -> list[Result]:
    with ExitStack() as stack:
        jobs = [
            _job(subject, each, Path(stack.enter_context(tempfile.TemporaryDirectory())), settings) for each in group
        ]
        card = int(settings.options.get("device_id", 0))
        device_rise = stack.enter_context(memory.watching_device(card)) if group[0].device == "gpu" else lambda: None
        contenders = []
        for job in jobs:
            contenders.append(contender := Contender.of(job))
            stack.callback(contender.stop)
            contender.wait_until_ready(settings.timeout)
        take_turns(contenders, settings.rounds, settings.timeout)
        device_mib = device_rise()
        for contender in contenders:
            contender.stop()
        results = [_result(subject, *each) for each in zip(group, contenders, strict=True)]
        for job, result in zip(jobs, results, strict=True):
            if not result.failure:
                result.device_mib = device_mib
                _inspect(job, result, settings.timeout)
        return results


def _job(subject: Subject, configuration: Configuration, cache: Path, settings: Settings) -> Job:
    table = {"calibration_table": str(subject.model.calibration_table)} if configuration.precision == "int8" else {}
    return Job(
        subject.model.path,
        configuration,
        subject.data_sets,
        settings.threads,
        settings.options | table,
        cache,
        settings.round_seconds,
        subject.model.detections,
        subject.dynamic_inputs,
    )


def _result(subject: Subject, configuration: Configuration, contender: Contender) -> Result:
    model, precision = subject.model, configuration.precision
    inputs = ", ".join(f"{name}: {describe(value)}" for name, value in subject.data_sets[0].inputs.items())
    result = Result.of(model.name, model.group, configuration, inputs=inputs, reference=subject.reference)
    result.record(contender, model.tolerance.get(precision, default_tolerance(precision, subject.output_types)))
    return result


def _inspect(job: Job, result: Result, timeout: float) -> None:
    """A second process finds the cache full."""
    worker = Worker(f"{runner_of(job)}:inspect", job)
    try:
        result.warm_load_s = worker.result(timeout)
        result.kernels, result.providers = worker.step(timeout)
    except WorkerError as error:
        result.failure = f"{'profiling' if result.warm_load_s else 'loading with a full cache'}: {error}"
    finally:
        worker.stop()
