import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

version: str

# A buffer, or else the card to allocate on, or None for the host.
Target: TypeAlias = Value | int | None
_Providers: TypeAlias = list[tuple[str, dict[str, str]]]

class Port:
    name: str
    type: str
    shape: list[int | str | None] | None

class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]

class KernelTiming:
    microseconds: float
    flops: float
    bytes: float
    summary: str
    nodes: list[tuple[str, str]]

class EngineTiming:
    microseconds: float
    kernels: list[KernelTiming]

class RunControl:
    terminate: bool

class Value:
    is_writable: bool
    kind: str
    card: int | None
    shape: list[int]
    element_type: int
    element_name: str
    address: int
    size_in_bytes: int
    @staticmethod
    def from_array(array: Any, /) -> Value: ...
    @staticmethod
    def from_dlpack(capsule: Any, /) -> Value: ...
    @staticmethod
    def allocate(element_type: int, shape: list[int], card: int | None) -> Value: ...
    @staticmethod
    def at_address(element_type: int, shape: list[int], address: int, card: int | None) -> Value: ...
    def retyped(self, element_type: int, /) -> Value: ...
    def assign(self, source: Value, /) -> None: ...
    def copy_to(self, card: int | None) -> Value: ...
    def to_python(self) -> Any: ...
    def to_dlpack(self) -> Any: ...

class Session:
    inputs: list[Port]
    outputs: list[Port]
    overridable_initializers: list[Port]
    metadata: ModelMetadata
    on_gpu: bool
    device_id: int
    device_name: str
    @staticmethod
    def from_file(path: str | os.PathLike[str], entries: dict[str, str], providers: _Providers, /) -> Session: ...
    @staticmethod
    def from_bytes(model: bytes, entries: dict[str, str], providers: _Providers, /) -> Session: ...
    def run(
        self, output_names: Sequence[str] | None, values: Mapping[str, Any], options: RunControl | None
    ) -> list[Any]: ...
    def run_to(
        self, targets: list[tuple[str, Target]], values: Mapping[str, Any], options: RunControl | None
    ) -> list[Value]: ...
    def profile(self, values: Mapping[str, Any], /) -> list[EngineTiming]: ...
    def placement(self, values: Mapping[str, Any], /) -> tuple[list[str], list[str]]: ...
    def warm_up(self, values: Mapping[str, Any], /) -> None: ...
    def trim(self) -> None: ...
    def counters(self) -> dict[str, int]: ...

def describe_cpu() -> dict[str, Any]: ...
def describe_gpu() -> dict[str, Any]: ...
def read_proto(path: os.PathLike[str], type: str, /) -> tuple[str, Any]: ...
def sample_input(name: str, type: str, shape: list[int], seed: int, /) -> Any: ...
def bytes_in_use_on_card(card: int, /) -> int: ...
def gpu_is_installed() -> bool: ...
def add_nvrtc_directory(directory: str, /) -> None: ...
def set_log_level(level: int, /) -> None: ...
def wait_for_default_stream(card: int, /) -> None: ...
