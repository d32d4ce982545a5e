"""How far outputs lie from those that were expected."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = dict[str, Any]

TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 5e-2, "int8": 1e-1}

_PIECE = 1 << 16


@dataclass(frozen=True)
class Detections:
    """Outputs that list the same things along one axis, in any order. Earlier axes are batches."""

    outputs: tuple[str, ...]
    axis: int = 0


def default_tolerance(precision: str, output_types: list[str]) -> float:
    """A model that declares a narrow type computes in it under any precision."""
    narrow = {"tensor(float16)": "fp16", "tensor(bfloat16)": "bf16"}
    return max(TOLERANCES[each] for each in (precision, *(narrow.get(type, precision) for type in output_types)))


def worst_output(got: Values, expected: Values, detections: Detections | None = None) -> tuple[float, str]:
    """Its error, and what to say of it if that is too large."""
    if detections:
        got = got | _in_expected_order(got, expected, detections)
    error, name = max((relative_error(got[name], want), name) for name, want in expected.items())
    kind, expected_kind = describe(got[name]), describe(expected[name])
    if kind != expected_kind:
        return error, f"output '{name}' is {kind}, expected {expected_kind}"
    return error, f"output '{name}' has " + (f"an error of {error:.1e}" if error < math.inf else "other NaNs or parts")


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}[{','.join(map(str, value.shape))}]"
    return f"a sequence of {len(value)}" if isinstance(value, list) else type(value).__name__


def relative_error(got: Any, expected: Any) -> float:
    """For floats the relative L2 error, for other types the share that differs, and for a list its worst.

    Another shape or type, or NaNs and infinities in other places, make an infinite error.
    """
    if describe(got) != describe(expected):
        return math.inf
    if isinstance(expected, list):
        return max(map(relative_error, got, expected), default=0.0)
    if isinstance(expected, dict):
        if got.keys() != expected.keys():
            return math.inf
        return relative_error(np.array([got[key] for key in expected]), np.array(list(expected.values())))
    if np.array_equal(got, expected):
        return 0.0
    if "float" not in expected.dtype.name:
        return float(np.mean(got != expected))
    return _l2_error(got.ravel(), expected.ravel())


def _l2_error(whole_got: NDArray[Any], whole_expected: NDArray[Any]) -> float:
    """A piece at a time, or the check would set the peak memory that is reported for the runner."""
    squared_error = squared_norm = 0.0
    for start in range(0, whole_got.size, _PIECE):
        got, expected = (whole[start : start + _PIECE].astype(np.float64) for whole in (whole_got, whole_expected))
        finite = np.isfinite(expected) & np.isfinite(got)
        if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
            return math.inf
        got, expected = got[finite], expected[finite]
        # Not np.linalg.norm: its threads would go on spinning while the next runner is timed.
        squared_error += np.square(got - expected).sum()
        squared_norm += np.square(expected).sum()
    return math.sqrt(squared_error / (squared_norm or 1))


def _in_expected_order(got: Values, expected: Values, detections: Detections) -> Values:
    names, axis = detections.outputs, detections.axis
    if any(describe(got[name]) != describe(expected[name]) or got[name].size == 0 for name in names):
        return {}
    ordered = {name: got[name].copy() for name in names}
    for batch in np.ndindex(*expected[names[0]].shape[:axis]):
        order = _pair_rows([got[name][batch] for name in names], [expected[name][batch] for name in names])
        for name in names:
            ordered[name][batch] = got[name][batch][order]
    return ordered


def _pair_rows(got: list[NDArray[Any]], expected: list[NDArray[Any]]) -> list[int]:
    """For each expected row, the nearest one that is still free. Every output counts equally, whatever its scale."""
    scales = [np.abs(part.astype(np.float64)).max() or 1 for part in expected]
    got_rows, expected_rows = (
        np.hstack([part.reshape(len(part), -1) / scale for part, scale in zip(parts, scales, strict=True)])
        for parts in (got, expected)
    )
    free = list(range(len(got_rows)))
    return [free.pop(int(np.square(got_rows[free] - row).sum(axis=1).argmin())) for row in expected_rows]
