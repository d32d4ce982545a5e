"""ONNX Runtime's SessionOptions and RunOptions, mapped to Glowplug's options."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NoReturn

from glowplug import _core
from glowplug.errors import InvalidArgument, Unsupported


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """Setting a field that is not listed here raises AttributeError, so no request is dropped unseen."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = -1
    use_deterministic_compute: bool = False
    enable_profiling: bool = False
    profile_file_prefix: str = "glowplug_profile"

    # These tune parts of ONNX Runtime that Glowplug does not have, and change no result.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    use_per_session_threads: bool = True
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    log_verbosity_level: int = 0
    logid: str = ""

    _config: dict[str, str] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """The key "glowplug.NAME" sets the option NAME. Keys that tune ONNX Runtime's own parts have no effect."""
        self._config[key] = str(value)

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise Unsupported(f"{path} needs ONNX Runtime: run the model there, with glowplug.register_with_onnxruntime()")

    def to_entries(self) -> dict[str, str]:
        """The config entries, with those that the fields stand for."""
        return {
            "glowplug.threads": str(self.intra_op_num_threads),
            "glowplug.optimize": str(int(self.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL),
            "glowplug.deterministic": str(self.use_deterministic_compute),
        } | self._config


class RunOptions(_core.RunControl):
    """Setting `terminate`, from any thread, ends the runs that were given these options. The rest has no effect."""

    def __init__(self) -> None:
        super().__init__()
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._config: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._config[key] = str(value)

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._config, key)


def _entry(config: dict[str, str], key: str) -> str:
    if key not in config:
        raise InvalidArgument(f"the options have no entry {key!r}")
    return config[key]


def disable_telemetry_events() -> None:
    """Glowplug sends none."""


def set_default_logger_severity(level: int) -> None:
    """Logs messages from this level up: 0 verbose, 1 info, 2 warning, 3 error, 4 fatal."""
    if level not in range(5):
        raise InvalidArgument(f"a log severity must be 0 (verbose) to 4 (fatal), got {level!r}")
    _core.set_log_level(level)
