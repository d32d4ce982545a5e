"""Finds NVRTC where the loader does not look."""

import os
import sys
from pathlib import Path

VARIABLE = "GLOWPLUG_NVRTC_DIR"

# Of nvidia-cuda-nvrtc (CUDA 13) and of nvidia-cuda-nvrtc-cu12.
_WHEEL_FILES = ("nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")


def find_directory() -> str | None:
    """The folder that the user named, or else that of an installed wheel."""
    candidates = (Path(folder, file) for file in _WHEEL_FILES for folder in sys.path if os.path.isabs(folder))
    return os.environ.get(VARIABLE) or next((str(path.parent) for path in candidates if os.path.isfile(path)), None)
