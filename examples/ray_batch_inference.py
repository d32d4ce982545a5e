"""Scores the rows of Parquet files with an ONNX model, on Ray Data.

Usage: ray_batch_inference.py MODEL INPUT_FOLDER OUTPUT_FOLDER [--workers N] [--gpus-per-worker G]

MODEL is best the result of `glowplug compile --embed`, so that all workers share its kernels too.
Each input of the model is read from the column of its name, and each output becomes a column beside the others.
"""

import argparse
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

# Ray reads these as it is imported. The second keeps it on the loopback address, on Linux too.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import numpy as np
import ray

import glowplug


class Scorer:
    """Ray starts one in each worker. If a worker dies, Ray starts another and gives it the unfinished batches."""

    def __init__(self, shared_session: Any) -> None:
        self.session: glowplug.InferenceSession = ray.get(shared_session)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        feed = {port.name: np.stack(batch[port.name]) for port in self.session.get_inputs()}
        names = [port.name for port in self.session.get_outputs()]
        return batch | dict(zip(names, self.session.run(None, feed), strict=True))


def score(rows: Any, model: Path, workers: int, gpus_per_worker: float = 0, scorer: type[Scorer] = Scorer) -> Any:
    # A session that is loaded from bytes carries them in its pickle, so the workers need no shared folder.
    session = glowplug.InferenceSession(model.read_bytes(), glowplug.SessionOptions(intra_op_num_threads=1))
    return rows.map_batches(
        scorer,
        fn_constructor_args=(ray.put(session),),
        compute=ray.data.ActorPoolStrategy(size=workers),
        batch_size=256,
        num_cpus=1,
        num_gpus=gpus_per_worker,
    )


@contextmanager
def local_cluster(workers: int) -> Iterator[None]:
    """A cluster on this machine that contacts no other."""
    with tempfile.TemporaryDirectory() as home:
        # Unless it finds this file, Ray asks the clouds' metadata services where it is, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        kept = {"XDG_CACHE_HOME": str(Path.home() / ".cache"), "PYTHONUSERBASE": site.getuserbase()}
        with mock.patch.dict(os.environ, kept | dict(os.environ) | {"HOME": home}):
            # Reading and writing need a slot beside those of the workers.
            ray.init(address="local", num_cpus=workers + 1, include_dashboard=False)
        try:
            yield
        finally:
            ray.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores the rows of Parquet files with an ONNX model.")
    for name in ("model", "input_folder", "output_folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpus-per-worker", type=float, default=0)
    arguments = parser.parse_args()
    if arguments.output_folder.exists():
        parser.error(f"{arguments.output_folder} exists already")
    with local_cluster(arguments.workers):
        rows = ray.data.read_parquet(str(arguments.input_folder.resolve()))
        scored = score(rows, arguments.model, arguments.workers, arguments.gpus_per_worker)
        scored.write_parquet(str(arguments.output_folder.resolve()))


if __name__ == "__main__":
    main()
