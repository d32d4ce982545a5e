"""Memory in MiB, as the system and the driver count it."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from glowplug import _core

_SAMPLING_SECONDS = 0.05


def host_mib(counter: str) -> float | None:
    """VmRSS for now, or VmHWM for the peak, which some sandboxes do not keep."""
    found = re.search(rf"^{counter}:\s+(\d+) kB", Path("/proc/self/status").read_text(), re.MULTILINE)
    return int(found[1]) / 1024 if found else None


def device_mib(card: int) -> float:
    """Of all processes, as a container hides which one holds what."""
    return _core.bytes_in_use_on_card(card) / 2**20


@contextmanager
def watching_device(card: int) -> Iterator[Callable[[], float]]:
    """Gives a function for the most by which the card's use has risen since the start."""
    samples = [device_mib(card)]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(_SAMPLING_SECONDS):
            samples.append(device_mib(card))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield lambda: max(samples) - samples[0]
    finally:
        done.set()
        thread.join()
