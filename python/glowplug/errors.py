"""What Glowplug raises. A session stays usable after any of these."""


class Error(RuntimeError):
    """The base of all Glowplug's errors."""


class InvalidModel(Error):
    """The model breaks ONNX's rules."""


class Unsupported(Error):
    """The model is valid, but beyond Glowplug."""


class InvalidArgument(Error, ValueError):
    """An input or an option is wrong."""


class DeviceError(Error):
    """The GPU, its driver or NVRTC is missing or has failed."""


class Terminated(Error):
    """The caller set RunOptions.terminate."""


class InternalError(Error):
    """A bug in Glowplug."""
