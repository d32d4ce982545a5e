"""Reads a model_list.json, or finds the models in a folder."""

import glob
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from glowplug.errors import InvalidArgument
from glowplug.tools.text import one_line
from glowplug.tools.validation import TOLERANCES, Detections

_TEXT_KEYS = ("model_name", "model_group", "working_directory", "model_path", "test_data_path", "calibration_table")
_OBJECT_KEYS = ("tolerance", "sizes", "detections")
_UNUSED_KEYS = ("model_path_fp16", "test_data_path_fp16")  # ONNX Runtime's lists may have these


@dataclass(frozen=True)
class Model:
    name: str
    group: str
    path: Path = Path()
    data_folders: tuple[Path, ...] = ()
    tolerance: dict[str, float] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    detections: Detections | None = None
    calibration_table: Path | None = None
    problem: str = ""  # why it cannot be run

    def can_run_in(self, precision: str) -> bool:
        return precision != "int8" or self.calibration_table is not None


def read_models(source: Path) -> list[Model]:
    source = source.absolute()
    models = _in_folder(source) if source.is_dir() else _in_list(source)
    if not models:
        raise InvalidArgument(f"{source} holds no model")
    names: set[str] = set()
    for index, model in enumerate(models):
        if model.name in names:
            problem = f"the name '{model.name}' is already taken"
            models[index] = Model(f"{model.name} (entry {index + 1})", model.group, problem=problem)
        names.add(model.name)
    return models


def _in_folder(root: Path) -> list[Model]:
    models = []
    for found in sorted(glob.glob("**/*.onnx", root_dir=root, recursive=True)):
        name = one_line(found.removesuffix(".onnx").removesuffix("/model"))
        models.append(Model(name, root.resolve().name, root / found, _data_sets_in((root / found).parent)))
    return models


def _data_sets_in(folder: Path) -> tuple[Path, ...]:
    return tuple(sorted(path for path in folder.glob("test_data*") if path.is_dir()))


def _in_list(file: Path) -> list[Model]:
    try:
        entries = json.loads(file.read_bytes())
    except ValueError as error:
        raise InvalidArgument(f"{file}: expected a folder or a list in JSON: {error}") from None
    if not isinstance(entries, list):
        raise InvalidArgument(f"{file}: expected a JSON array with an object for each model")
    return [_read_entry(entry, file, number) for number, entry in enumerate(entries, start=1)]


def _read_entry(entry: Any, file: Path, number: int) -> Model:
    given = entry if isinstance(entry, dict) else {}
    text = {key: given[key].strip() for key in _TEXT_KEYS if isinstance(given.get(key), str)}
    name, group = text.get("model_name") or f"entry {number}", text.get("model_group") or file.stem
    try:
        _check_entry(entry)
        folder = file.parent / text.get("working_directory", "")
        path = folder / text["model_path"]
        _require(path.is_file(), f"there is no model at {path}")
        data_folders = _named_data_sets(folder / text["test_data_path"]) if text.get("test_data_path") else ()
        detections = _read_detections(entry["detections"]) if "detections" in entry else None
    except (InvalidArgument, OSError) as error:
        return Model(name, group, problem=f"{file.name}, entry {number}: {error}")
    table = folder / text["calibration_table"] if text.get("calibration_table") else None
    return Model(name, group, path, data_folders, entry.get("tolerance", {}), entry.get("sizes", {}), detections, table)


def _check_entry(entry: Any) -> None:
    _require(isinstance(entry, dict), f"expected an object, got {json.dumps(entry)}")
    known = (*_TEXT_KEYS, *_OBJECT_KEYS)
    for key, value in entry.items():
        _require(key in known + _UNUSED_KEYS, f"'{key}' is none of the keys {', '.join(known)}")
        kind, words = (dict, "an object") if key in _OBJECT_KEYS else (str, "a string")
        _require(isinstance(value, kind), f"{key} must be {words}, got {json.dumps(value)}")
    for key in ("model_name", "model_path"):
        _require(entry.get(key, "").strip(), f"it has no {key}")
    for precision, limit in entry.get("tolerance", {}).items():
        _require(precision in TOLERANCES, f"tolerance: '{precision}' is none of {', '.join(TOLERANCES)}")
        _require(type(limit) in (int, float) and 0 <= limit < 1e9, f"tolerance: expected a number, got {limit!r}")
    for axis, size in entry.get("sizes", {}).items():
        _require(type(size) is int and size >= 0, f"sizes: '{axis}' must be a whole number, got {size!r}")


def _named_data_sets(folder: Path) -> tuple[Path, ...]:
    _require(folder.is_dir(), f"there is no folder of test data at {folder}")
    return _data_sets_in(folder) or (folder,)


def _read_detections(given: dict[str, Any]) -> Detections:
    match {"axis": 0} | given:
        case {"outputs": [*outputs], "axis": int(axis), **rest} if outputs and axis >= 0 and not rest:
            return Detections(tuple(map(str, outputs)), axis)
    raise InvalidArgument(f'detections must be like {{"outputs": ["boxes"], "axis": 0}}, got {json.dumps(given)}')


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidArgument(problem)
