"""ONNX Runtime's OrtValue, which also passes tensors to and from other libraries through DLPack."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from glowplug import _core
from glowplug.errors import InvalidArgument

# A NumPy type, or a number of ONNX's TensorProto.DataType.
ElementType = npt.DTypeLike | int

_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 1, 2, 13
_LEGACY_DEFAULT_STREAM = 1


class OrtValue:
    """A tensor in host memory or on a GPU, or a sequence or map that a run has given."""

    def __init__(self, value: _core.Value) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: npt.ArrayLike, device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        """On the CPU it shares the memory of a dense array."""
        value = _core.Value.from_array(numpy_obj)
        card = card_of(device_type, device_id)
        return cls(value if card is None else value.copy_to(card))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: npt.ArrayLike, onnx_element_type: int) -> "OrtValue":
        """Reads the array's bits as another type of the same width, such as uint16 as bfloat16."""
        return cls(_core.Value.from_array(data).retyped(onnx_element_type))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: ElementType, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Its elements are uninitialised."""
        return cls(_core.Value.allocate(onnx_type(element_type), list(shape), card_of(device_type, device_id)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of a dense tensor from PyTorch, CuPy, JAX or NumPy, or of a DLPack capsule."""
        return cls(core_value(data) if hasattr(data, "__dlpack__") else _core.Value.from_dlpack(data))

    def __dlpack__(self, *, stream: int | None = None, **request: Any) -> Any:
        # The tensor is complete, so no stream has anything to wait for.
        return self._value.to_dlpack().__dlpack__(**request)

    def __dlpack_device__(self) -> tuple[int, int]:
        card = self._value.card
        return (_DLPACK_CPU, 0) if card is None else (_DLPACK_CUDA, card)

    def numpy(self) -> Any:
        """What `run` would give. An array shares host memory, and is a copy of a GPU's."""
        result = self._value.to_python()
        if not self._value.is_writable and self._value.card is None:
            result.flags.writeable = False
        return result

    def update_inplace(self, data: Any) -> None:
        """Copies in an array, an OrtValue or another library's tensor of the same type and shape."""
        self._value.assign(core_value(data))

    def data_ptr(self) -> int:
        return self._value.address

    def device_name(self) -> str:
        return "cpu" if self._value.card is None else "cuda"

    def shape(self) -> list[int]:
        return self._value.shape

    def data_type(self) -> str:
        return f"tensor({self._value.element_name})"

    def element_type(self) -> int:
        return self._value.element_type

    def tensor_size_in_bytes(self) -> int:
        return self._value.size_in_bytes

    def has_value(self) -> bool:
        return self._value.kind != "an empty optional"

    def is_tensor(self) -> bool:
        return self._value.kind == "a tensor"

    def is_tensor_sequence(self) -> bool:
        return self._value.kind == "a sequence"

    def is_sparse_tensor(self) -> bool:
        return False


def core_value(data: Any) -> _core.Value:
    """From an OrtValue, an array or anything with `__dlpack__`."""
    if isinstance(data, OrtValue):
        return data._value
    if isinstance(data, np.ndarray) or not hasattr(data, "__dlpack__"):
        return _core.Value.from_array(data)
    # The producer makes the stream that we name wait for its own, and we wait for that one before each use.
    on_card = data.__dlpack_device__()[0] in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED)
    stream = _LEGACY_DEFAULT_STREAM if on_card else None
    try:
        capsule = data.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # DLPack's way to meet a producer from before version 1
        capsule = data.__dlpack__(stream=stream)
    return _core.Value.from_dlpack(capsule)


def card_of(device_type: str, device_id: int | None) -> int | None:
    """The number of the GPU, or None for the host."""
    if device_type not in ("cpu", "cuda", "gpu"):
        raise InvalidArgument(f"unknown device type {device_type!r}; the types are 'cpu' and 'cuda'")
    return None if device_type == "cpu" else device_id or 0


def onnx_type(element_type: ElementType) -> int:
    if isinstance(element_type, int):
        return element_type
    return _core.Value.from_array(np.empty(0, element_type)).element_type
