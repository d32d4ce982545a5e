"""Starts the `glowplug` program, which is installed inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from glowplug import _nvrtc

_PYTHON_COMMANDS = ("suite", "history", "report", "stress")


def main() -> NoReturn:
    if sys.argv[1:] and sys.argv[1] in _PYTHON_COMMANDS:
        from glowplug.tools import commands

        sys.exit(commands.main(sys.argv[1], sys.argv[2:]))
    _nvrtc.publish()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which `glowplug ... | head` would inherit
    os.execv(Path(__file__).parent / "bin" / "glowplug", ["glowplug", *sys.argv[1:]])


if __name__ == "__main__":
    main()
