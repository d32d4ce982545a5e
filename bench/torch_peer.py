"""The peer on the GPU: the faster of torch.compile and eager PyTorch, each in a CUDA graph."""

import fcntl
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import torch._inductor.config as inductor
from torch import Tensor

from bench.cases import Case
from bench.plain_forms import PlainForm
from bench.report import PeerRound
from bench.weights import load_network
from glowplug.tools.sessions import time_calls

_SAMPLES = 25
_REPLAYS = 10


class Graph:
    def __init__(self, model: Callable[..., list[Tensor]], inputs: list[Tensor]) -> None:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                model(*inputs)
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.outputs = model(*inputs)

    def median_ms(self) -> float:
        samples = []
        for _ in range(_SAMPLES):
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            self.graph.replay()  # keeps the card busy while the timed replays are queued
            start.record()
            for _ in range(_REPLAYS):
                self.graph.replay()
            end.record()
            end.synchronize()
            samples.append(float(start.elapsed_time(end)) / _REPLAYS)
        return statistics.median(samples)


@contextmanager
def _alone(lock_file: Path) -> Iterator[None]:
    with lock_file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        torch.cuda.synchronize()


def _needed_mib(eager: PlainForm, compiled: Callable[..., list[Tensor]], inputs: list[Tensor]) -> float:
    """The weights, and the activations at their peak."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    compiled(*inputs)
    peak = int(torch.cuda.max_memory_allocated() - before)
    return (peak + sum(int(tensor.nbytes) for tensor in (*eager.parameters(), *inputs))) / 2**20


def _copies_ms(inputs: list[Tensor], outputs: list[Tensor]) -> float:
    """From and to ordinary host memory."""
    host_inputs, host_outputs = ([tensor.cpu() for tensor in tensors] for tensors in (inputs, outputs))
    pairs = list(zip([*inputs, *host_outputs], [*host_inputs, *outputs], strict=True))

    def copy() -> None:
        for target, source in pairs:
            target.copy_(source, non_blocking=True)
        torch.cuda.synchronize()

    return statistics.median(time_calls(copy, 0.05))


def measure(case: Case, compile_mode: str, threads: int) -> Iterator[float | PeerRound]:
    """Yields the seconds that torch.compile took, beside the other peers' compiles, and then Rounds."""
    inductor.freezing, inductor.compile_threads = True, threads
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = case.precision == "tf32"
    torch.set_grad_enabled(False)
    torch.set_num_threads(threads)
    export = case.export
    dtype = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(case.precision, torch.float32)
    eager = PlainForm(export.name, load_network(export.name, export.weights), dtype).cuda()
    inputs = [torch.from_numpy(array).cuda() for array in case.inputs().values()]
    with _alone(export.folder.parent / "gpu.lock"):  # cuDNN picks its kernels by timing them
        eager(*inputs)

    start = time.perf_counter()
    compiled = torch.compile(eager, mode=compile_mode, dynamic=False, fullgraph=True)
    compiled(*inputs)
    compile_seconds = time.perf_counter() - start
    needed_mib = _needed_mib(eager, compiled, inputs)
    graphs = {"compiled": Graph(compiled, inputs), "eager": Graph(eager, inputs)}
    torch.cuda.synchronize()
    yield compile_seconds

    while True:
        device_ms, runner = min((graph.median_ms(), runner) for runner, graph in graphs.items())
        error = case.error([output.cpu().numpy() for output in graphs[runner].outputs])
        copies_ms = _copies_ms(inputs, graphs[runner].outputs)
        yield PeerRound(runner, error, device_ms=device_ms, copies_ms=copies_ms, needed_mib=needed_mib)
