"""ONNX Runtime's SessionOptions, mapped to Glowplug's options."""

from dataclasses import dataclass, field
from enum import IntEnum

from glowplug import _core
from glowplug.errors import InvalidArgument

_CONFIG_PREFIX = "glowplug."


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """Setting a field that is not listed here raises AttributeError, so no request is dropped unseen."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = -1

    # These tune parts of ONNX Runtime that Glowplug does not have, and change no result.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    log_verbosity_level: int = 0
    logid: str = ""

    _config: dict[str, str] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """The key "glowplug.NAME" sets the option NAME. ONNX Runtime's own keys have no effect."""
        self._config[key] = str(value)

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._config:
            raise InvalidArgument(f"the session options have no entry {key!r}")
        return self._config[key]

    def to_settings(self) -> dict[str, str]:
        """The Glowplug options that these stand for."""
        settings = {
            "threads": str(self.intra_op_num_threads),
            "optimize": str(int(self.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL),
        }
        for key, value in self._config.items():
            if key.startswith(_CONFIG_PREFIX):
                settings[key.removeprefix(_CONFIG_PREFIX)] = value
        return settings


def set_default_logger_severity(level: int) -> None:
    """Logs messages from this level up: 0 verbose, 1 info, 2 warning, 3 error, 4 fatal."""
    if level not in range(5):
        raise InvalidArgument(f"a log severity must be 0 (verbose) to 4 (fatal), got {level!r}")
    _core.set_log_level(level)
