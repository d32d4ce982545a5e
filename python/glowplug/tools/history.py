"""The SQLite file of runs and results. Every change is one transaction, so a killed writer loses nothing."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from glowplug.errors import InvalidArgument
from glowplug.tools.results import Result, Run

_APPLICATION_ID = int.from_bytes(b"GLOW", "big")
VERSION = 1
_SCHEMA = (
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, started TEXT NOT NULL, finished TEXT, machine_kind TEXT NOT NULL,
        machine TEXT, versions TEXT, settings TEXT, git_commit TEXT, branch TEXT, build_url TEXT)""",
    """CREATE TABLE results (
        run TEXT NOT NULL REFERENCES runs, model TEXT NOT NULL, model_group TEXT, configuration TEXT NOT NULL,
        runtime TEXT, device TEXT, precision TEXT, failure TEXT, inputs TEXT, reference TEXT, error REAL,
        tolerance REAL, mean_ms REAL, p50_ms REAL, p90_ms REAL, p95_ms REAL, p99_ms REAL, device_ms REAL,
        calls_per_second REAL, cold_load_s REAL, warm_load_s REAL, host_mib REAL, device_mib REAL,
        rounds TEXT, providers TEXT, kernels TEXT, PRIMARY KEY (run, model, configuration))""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
_JSON_COLUMNS = ("machine", "versions", "settings", "rounds", "providers", "kernels")
_LOCK_WAIT_SECONDS = 60


class History:
    def __init__(self, path: Path, create: bool = False) -> None:
        self.path = path
        if not create and not path.is_file():
            raise InvalidArgument(f"there is no history at {path}")
        with self._naming_the_file():
            self._database = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
        self._database.row_factory = sqlite3.Row
        if create:
            with self._transaction():
                for statement in () if self._select("SELECT 1 FROM sqlite_master") else _SCHEMA:
                    self._database.execute(statement)
        [marks] = self._select("SELECT * FROM pragma_application_id, pragma_user_version")
        if marks["application_id"] != _APPLICATION_ID:
            raise InvalidArgument(f"{path} is not a history of Glowplug's")
        if marks["user_version"] != VERSION:
            raise InvalidArgument(
                f"{path} is a history of version {marks['user_version']}; this release reads {VERSION}"
            )

    def close(self) -> None:
        self._database.close()

    def runs(self) -> list[Run]:
        """The oldest first."""
        return [Run(**row) for row in self._select("SELECT * FROM runs ORDER BY started, rowid")]

    def results(self, run: Run, with_kernels: bool = True) -> list[Result]:
        columns = ", ".join(column.name for column in fields(Result) if with_kernels or column.name != "kernels")
        return [
            Result(**row) for row in self._select(f"SELECT {columns} FROM results WHERE run = ? ORDER BY rowid", run.id)
        ]

    def save(self, run: Run, *results: Result) -> None:
        with self._transaction():
            self._write(run, results)

    def merge(self, other: "History") -> int:
        """Gives the number of runs that were new. One that is already here gains the results that it lacks."""
        known = {run.id: run for run in self.runs()}
        arriving = other.runs()
        with self._transaction():
            for run in arriving:
                if run.id not in known or not known[run.id].finished:
                    self._write(run, tuple(other.results(run)))
        return sum(run.id not in known for run in arriving)

    def _write(self, run: Run, results: tuple[Result, ...]) -> None:
        self._insert("runs", vars(run), "(id) DO UPDATE SET finished = coalesce(finished, excluded.finished)")
        for result in results:
            self._insert("results", {"run": run.id} | vars(result), "DO NOTHING")

    def _insert(self, table: str, row: dict[str, Any], on_conflict: str) -> None:
        values = [json.dumps(value) if column in _JSON_COLUMNS else value for column, value in row.items()]
        marks = ", ".join("?" * len(row))
        self._database.execute(
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks}) ON CONFLICT {on_conflict}", values
        )

    def _select(self, query: str, *values: object) -> list[dict[str, Any]]:
        with self._naming_the_file():
            rows = map(dict, self._database.execute(query, values))
            return [
                {key: json.loads(value) if key in _JSON_COLUMNS else value for key, value in row.items()}
                for row in rows
            ]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._naming_the_file(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, json.JSONDecodeError) as error:
            raise InvalidArgument(f"{self.path}: {error}") from None
