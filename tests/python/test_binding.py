"""OrtValue, DLPack and IOBinding."""

import gc

import numpy as np
import onnx
import pytest

import glowplug
from glowplug import InvalidArgument, OrtValue
from support import (
    CPU,
    GPU,
    LOOK_UP,
    SPLIT_SEQUENCE,
    SUBTRACT,
    assert_same,
    identity,
    model_bytes,
    needs_gpu,
    random_floats,
)

A, B = random_floats(2, 3), random_floats(2, 3, seed=1)


class Foreign:
    """Another library's tensor, which has only DLPack to offer."""

    def __init__(self, tensor):
        self.tensor = tensor
        self.streams = []

    def __dlpack__(self, *, stream=None, **request):
        self.streams.append(stream)
        return self.tensor.__dlpack__(**request)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


class OldForeign(Foreign):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


@pytest.fixture
def place(device):
    return {"cpu": "cpu", "gpu": "cuda"}[device]


def test_a_value_describes_itself(place):
    value = OrtValue.ortvalue_from_numpy(A, place)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", onnx.TensorProto.FLOAT)
    assert (value.device_name(), value.tensor_size_in_bytes(), value.is_tensor()) == (place, 24, True)
    assert_same(value.numpy(), A)


def test_a_value_shares_an_array_and_keeps_it_alive():
    array = A.copy()
    value = OrtValue.ortvalue_from_numpy(array)
    value.update_inplace(B)
    assert_same(array, B)
    view = value.numpy()
    del array, value
    gc.collect()
    assert_same(view, B)


def test_bits_can_be_read_as_another_type():
    session = glowplug.InferenceSession(model_bytes("g (bfloat16[1] x) => (float[1] y) { y = Cast<to=1>(x) }"))
    value = OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3FC0]), onnx.TensorProto.BFLOAT16)
    assert_same(session.run(None, {"x": Foreign(value)})[0], np.float32([1.5]))
    with pytest.raises(InvalidArgument, match="float cannot be read as bfloat16"):
        OrtValue.ortvalue_from_numpy_with_onnx_type(A, onnx.TensorProto.BFLOAT16)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, np.bool_])
@pytest.mark.parametrize("producer", [Foreign, OldForeign, lambda array: array.__dlpack__()])
def test_dlpack_copies_nothing(dtype, producer):
    array = np.abs(A * 9).astype(dtype)
    back = np.from_dlpack(OrtValue.from_dlpack(producer(array)))
    assert back.ctypes.data == array.ctypes.data
    assert_same(back, array)


@pytest.mark.parametrize(
    "array",
    [random_floats(3, 4).T, random_floats(4, 6)[::-1, ::2], np.broadcast_to(A[0], (5, 3)), A[:0], A[:1, ::-1]],
    ids=["transposed", "stepped", "broadcast", "empty", "reversed"],
)
def test_takes_any_layout_through_dlpack(load, array):
    assert_same(load(SUBTRACT).run(None, {"a": Foreign(array), "b": array * 3})[0], array - array * 3)


@pytest.mark.parametrize("make", [OrtValue.ortvalue_from_numpy, lambda array: OrtValue.from_dlpack(Foreign(array))])
def test_never_writes_to_a_read_only_array(make):
    session = glowplug.InferenceSession(model_bytes(identity("float", "[2,3]")))
    value = make(np.frombuffer(A.tobytes(), np.float32).reshape(2, 3))
    assert not value.numpy().flags.writeable
    assert not np.from_dlpack(value).flags.writeable
    with pytest.raises(InvalidArgument, match="read-only"):
        value.update_inplace(B)
    binding = session.io_binding()
    binding.bind_cpu_input("x", B)
    binding.bind_ortvalue_output("y", value)
    with pytest.raises(InvalidArgument, match=r"output 'y'.*read-only"):
        session.run_with_iobinding(binding)


def test_each_run_reads_and_writes_the_bound_addresses(load, place):
    session = load(SUBTRACT)
    a, out = (OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, place) for _ in range(2))
    binding = glowplug.IOBinding(session)
    binding.bind_input("a", place, 0, np.float32, (2, 3), a.data_ptr())
    binding.bind_cpu_input("b", B)
    binding.bind_output("difference", place, 0, onnx.TensorProto.FLOAT, (2, 3), out.data_ptr())
    copies = []
    for scale in range(5):
        a.update_inplace(A * scale)
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        assert_same(out.numpy(), A * scale - B)
        copies += binding.copy_outputs_to_cpu()
    assert binding.get_outputs()[0].data_ptr() == out.data_ptr()
    assert_same(copies[1], A - B)


def test_outputs_feed_later_runs_and_stay_as_they_were(load, place):
    session = load(SUBTRACT)
    binding = session.io_binding()
    binding.bind_cpu_input("b", B)
    binding.bind_output("difference", place)
    values = [OrtValue.ortvalue_from_numpy(A, place)]
    for _ in range(3):
        binding.bind_ortvalue_input("a", values[-1])
        session.run_with_iobinding(binding)
        values += binding.get_outputs()
    del session, binding
    assert [value.device_name() for value in values] == [place] * 4
    assert_same(values[1].numpy(), A - B)
    assert_same(values[3].numpy(), A - B - B - B)


def test_sizes_and_constants_may_be_on_the_device(load, place):
    session = load("""g (float[n,3] x, int64[2] sizes) => (float[a,b] y, int64[2] shape, float[1] one)
        <float[1] w = {1}> { y = Reshape(x, sizes)  shape = Shape(y)  one = Identity(w) }""")
    binding = session.io_binding()
    binding.bind_cpu_input("x", A)
    for name in ("one", "shape", "y"):
        binding.bind_output(name, place)
    for sizes in ([3, 2], [1, 6]):
        binding.bind_ortvalue_input("sizes", OrtValue.ortvalue_from_numpy(np.array(sizes), place))
        session.run_with_iobinding(binding)
        assert [value.device_name() for value in binding.get_outputs()] == [place] * 3
        assert [out.tolist() for out in binding.copy_outputs_to_cpu()] == [[1], sizes, A.reshape(sizes).tolist()]


def test_a_failed_run_leaves_its_buffer_alone_and_no_outputs(load, place):
    session = load(LOOK_UP)
    out = OrtValue.ortvalue_from_numpy(np.zeros((1, 2), np.float32), place)
    binding = session.io_binding()
    binding.bind_ortvalue_output("found", out)
    binding.bind_cpu_input("ids", [[0, 1]])
    session.run_with_iobinding(binding)
    for ids, message in ([[2, 2, 2]], r"'found' is float\[1,3\], but its buffer is float\[1,2\]"), ([[2, 7]], "lookup"):
        binding.bind_cpu_input("ids", ids)
        with pytest.raises(InvalidArgument, match=message):
            session.run_with_iobinding(binding)
    assert out.numpy().tolist() == [[10, 20]]
    with pytest.raises(InvalidArgument, match="no outputs"):
        binding.get_outputs()


def test_refuses_bad_bindings():
    session = glowplug.InferenceSession(model_bytes(SUBTRACT), providers=[CPU])
    binding = session.io_binding()
    with pytest.raises(InvalidArgument, match="input 'a': its address is null"):
        binding.bind_input("a", "cpu", 0, np.float32, (2, 3), 0)
    with pytest.raises(InvalidArgument, match="'npu'"):
        binding.bind_output("difference", "npu")
    with pytest.raises(InvalidArgument, match="no output is bound"):
        session.run_with_iobinding(binding)
    binding.bind_output("difference", "cuda")
    with pytest.raises(InvalidArgument, match="the session runs on the CPU"):
        session.run_with_iobinding(binding)


def test_a_sequence_passes_as_a_value(load):
    [parts] = load(SPLIT_SEQUENCE).run_with_ort_values(None, {"x": OrtValue.ortvalue_from_numpy(A[0])})
    assert parts.is_tensor_sequence()
    counter = load("g (seq(float[1]) parts) => (int64 count) { count = SequenceLength(parts) }")
    assert counter.run(None, {"parts": parts}) == [3]


@needs_gpu
def test_gpu_memory_passes_through_dlpack_on_the_default_stream():
    original = OrtValue.ortvalue_from_numpy(A, "cuda")
    foreign = Foreign(original)
    shared = OrtValue.from_dlpack(foreign)
    assert (shared.data_ptr(), shared.__dlpack_device__(), foreign.streams) == (original.data_ptr(), (2, 0), [1])
    session = glowplug.InferenceSession(model_bytes(SUBTRACT), providers=[GPU])
    assert_same(session.run(None, {"a": foreign, "b": B})[0], A - B)
    binding = session.io_binding()
    binding.bind_input("a", "cuda", 1, np.float32, (2, 3), original.data_ptr())
    binding.bind_output("difference")
    with pytest.raises(InvalidArgument, match="input 'a': it is on GPU 1"):
        session.run_with_iobinding(binding)


def test_pytorch_s_tensors_pass_uncopied_and_in_their_stream_s_order(load, device):
    torch = pytest.importorskip("torch")
    if device == "gpu" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    place = "cuda" if device == "gpu" else "cpu"
    session = load(SUBTRACT)
    session.warm_up({"a": A, "b": B})
    binding = session.io_binding()
    binding.bind_cpu_input("b", B)
    binding.bind_output("difference", place)
    with torch.cuda.stream(torch.cuda.Stream() if device == "gpu" else None):
        a = torch.tensor(A, device=place)
        if device == "gpu":
            torch.cuda._sleep(200_000_000)  # cycles, so that the doubling is still queued at the run
        shared = OrtValue.from_dlpack(a.mul_(2))
        binding.bind_ortvalue_input("a", shared)
        session.run_with_iobinding(binding)
        [output] = binding.get_outputs()
        difference = torch.from_dlpack(output)
        assert (shared.data_ptr(), difference.data_ptr()) == (a.data_ptr(), output.data_ptr())
        assert_same(difference.cpu().numpy(), 2 * A - B)


@needs_gpu
@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_other_libraries_gpu_arrays_pass_uncopied(library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    arrays = pytest.importorskip(library)

    def address(array):
        return array.data.ptr if library == "cupy" else array.unsafe_buffer_pointer()

    session = glowplug.InferenceSession(model_bytes(SUBTRACT), providers=[GPU])
    doubled = arrays.asarray(A) * 2
    shared = OrtValue.from_dlpack(doubled)
    binding = session.io_binding()
    binding.bind_ortvalue_input("a", shared)
    binding.bind_cpu_input("b", B)
    binding.bind_output("difference", "cuda")
    session.run_with_iobinding(binding)
    [output] = binding.get_outputs()
    difference = arrays.from_dlpack(output)
    assert (shared.data_ptr(), address(difference)) == (address(doubled), output.data_ptr())
    assert difference.tolist() == (2 * A - B).tolist()
