"""Starts the `glowplug` program, which is installed inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from glowplug import _nvrtc


def main() -> NoReturn:
    _nvrtc.publish()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which `glowplug ... | head` would inherit
    os.execv(Path(__file__).parent / "bin" / "glowplug", ["glowplug", *sys.argv[1:]])


if __name__ == "__main__":
    main()
