"""ONNX Runtime's IOBinding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from glowplug import _core
from glowplug.errors import InvalidArgument
from glowplug.values import ElementType, OrtValue, card_of, core_value, onnx_type

if TYPE_CHECKING:
    from glowplug.session import InferenceSession


class IOBinding:
    """Where the inputs and outputs of `run_with_iobinding` lie. Bound memory is read anew by each run."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, _core.Target] = {}
        self._outputs: list[OrtValue] | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the dense buffer alive."""
        card = card_of(device_type, device_id)
        self._inputs[name] = OrtValue(_at_address(f"input {name!r}", element_type, shape, buffer_ptr, card))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_target(name, core_value(ortvalue))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run allocates the output on that device."""
        card = card_of(device_type, device_id)
        if buffer_ptr is None:
            self._bind_target(name, card)
        elif element_type is None or shape is None:
            raise InvalidArgument(f"output {name!r}: buffer_ptr needs element_type and shape")
        else:
            self._bind_target(name, _at_address(f"output {name!r}", element_type, shape, buffer_ptr, card))

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound."""
        if self._outputs is None:
            raise InvalidArgument("there are no outputs yet: call run_with_iobinding after binding them")
        return list(self._outputs)

    def copy_outputs_to_cpu(self) -> list[Any]:
        values = [core_value(output) for output in self.get_outputs()]
        return [(value.copy_to(None) if value.kind == "a tensor" else value).to_python() for value in values]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._outputs = None

    def synchronize_inputs(self) -> None:
        """Waits for CUDA's default stream, as each run with inputs on the GPU does by itself."""
        if self._session._session.on_gpu:
            _core.wait_for_default_stream(self._session._session.device_id)

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for: outputs are complete when a run returns."""

    def _bind_target(self, name: str, target: "_core.Target") -> None:
        self._targets[name] = target
        self._outputs = None


def _at_address(
    what: str, element_type: ElementType, shape: Sequence[int], address: int, card: int | None
) -> _core.Value:
    try:
        return _core.Value.at_address(onnx_type(element_type), list(shape), address, card)
    except InvalidArgument as error:
        raise InvalidArgument(f"{what}: {error}") from None
