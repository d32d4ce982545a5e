"""Finds NVRTC where the loader does not look."""

import os
import sys
from pathlib import Path

_VARIABLE = "GLOWPLUG_NVRTC_DIR"

# Of nvidia-cuda-nvrtc (CUDA 13) and of nvidia-cuda-nvrtc-cu12.
_WHEEL_FILES = ("nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")


def wheel_directories() -> list[str]:
    """The folders of the installed wheels."""
    candidates = (Path(folder, file) for file in _WHEEL_FILES for folder in sys.path if os.path.isabs(folder))
    return [str(path.parent) for path in candidates if os.path.isfile(path)]


def publish() -> None:
    """Names those folders to the program and the plugin, after any that the user has named."""
    named = os.environ.get(_VARIABLE, "").split(os.pathsep)
    os.environ[_VARIABLE] = os.pathsep.join(filter(None, dict.fromkeys(named + wheel_directories())))
