"""The Zarr store of a run: what job it is, its checkpoints, and its results once it has them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import zarr

from dspur.data.files import File, PathLike
from dspur.data.formats.zarrs import read_table, write_table
from dspur.engine import lease
from dspur.engine.journal import Journal
from dspur.errors import InputError, RunError, listed, redact

FORMAT = 1
Tree = dict[str, Any]


def attributes(file: File, key: str) -> Tree | None:
    """What dspur recorded under `key`; None for an empty place. Anything else is refused."""
    system, path = file.located
    try:
        system.invalidate_cache()
        if not system.exists(path):
            return None
        if system.isdir(path):
            names = {name.rstrip("/").rpartition("/")[2] for name in system.ls(path, detail=False)}
            if all(name in ("", lease.NAME) or name.endswith(".partial") for name in names):
                return None
            if "zarr.json" in names:
                return dict(json.loads(system.cat_file(f"{path}/zarr.json"))["attributes"][key])
    except (KeyError, ValueError):
        pass
    what = "a store of dspur's results" if key == "dspur" else "a design that dspur converted"
    raise InputError(f"{file} exists and is not {what}. It was left untouched.")


@contextmanager
def writing(file: File) -> Iterator[None]:
    """Report a failed write in words that say how to go on."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write to {file}: {redact(str(error.strerror or error))}. Once that is mended, "
            "the same command carries on from the work that was saved."
        ) from None


class Store:
    def __init__(self, location: PathLike) -> None:
        self.file = File.at(location)
        self.about = self._about()

    def _about(self) -> Tree | None:
        about = attributes(self.file, "dspur")
        if about and about["format_version"] > FORMAT:
            raise InputError(f"{self.file} was written by a later dspur. Upgrade dspur to read it.")
        return about

    def holds(self, job: Tree, resamples: int) -> bool:
        """Whether this very job is finished here. Another job's store is refused."""
        if self.about is None:
            return False
        stored, job = self.about["job"], json.loads(json.dumps(job))
        # An option that a later release added is unset in a store that does not mention it.
        changed = [key for key in {**stored, **job} if stored.get(key) != job.get(key)]
        if resamples < self.about["n_resamples"]:
            changed.append(f"n_resamples, which was {self.about['n_resamples']} and can only grow")
        if changed:
            raise InputError(
                f"{self.file} belongs to a different job, and was left untouched. What differs: "
                f"{listed(changed)}. Give this job a store of its own."
            )
        return bool(self.about["complete"] and resamples == self.about["n_resamples"])

    @contextmanager
    def open(self, job: Tree, resamples: int, versions: Tree) -> Iterator[Journal]:
        """Become the store's one writer. Earlier results stay readable until `finish`."""
        self.lease = lease.Lease(self.file)
        with writing(self.file):
            self.lease.__enter__()
        try:
            self.about = self._about()
            self.holds(job, resamples)
            fresh = {"format_version": FORMAT, "job": job, "n_resamples": resamples}
            self.next: Tree = {**fresh, "versions": versions, "complete": False}
            with self._writing():
                if self.about is None:
                    zarr.create_group(self.file.url, attributes={"dspur": self.next})
                self.root = zarr.open_group(self.file.url, mode="r+")
                journal = Journal(self.root.require_group("work"), self._writing)
            yield journal
        finally:
            self.lease.__exit__()

    def finish(self, results: list[Tree], several: bool) -> None:
        with self._writing():
            self.root.attrs["dspur"] = self.next
            group = self.root.create_group("results", overwrite=True)
            for number, tree in enumerate(results):
                _write(group, str(number), tree)
            done = {"complete": True, "count": len(results), "several": several}
            self.root.attrs["dspur"] = self.about = {**self.next, **done}

    def results(self) -> tuple[list[Tree], bool]:
        """The stored results, and whether they are a mapping by response."""
        if self.about is None:
            raise InputError(f"There is no store at {self.file}.")
        if not self.about["complete"]:
            raise InputError(
                f"The run in {self.file} is unfinished. Repeat the command that began it to resume."
            )
        try:
            group = zarr.open_group(self.file.url, mode="r", path="results")
            return [_read(group[str(i)]) for i in range(self.about["count"])], self.about["several"]
        except (KeyError, FileNotFoundError, RuntimeError) as error:
            raise InputError(
                f"{self.file} is damaged: part of it cannot be read ({error})."
            ) from None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with writing(self.file):
            self.lease.check()
            yield


def _is_bulky(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_is_bulky, value.values()))
    return isinstance(value, np.ndarray | pd.DataFrame)


def _write(parent: Any, name: str, value: Any) -> None:
    """Arrays and tables become Zarr arrays; everything else is an attribute of its group."""
    if isinstance(value, np.ndarray):
        axes = [f"{name}_{axis}" for axis in range(value.ndim)]
        if parent.basename == "samples":  # the nulls differ in their number of replicates
            axes = [f"{name}_replicate", "size"]
        chunks = tuple(max(1, min(length, 2**16)) for length in value.shape)
        parent.create_array(name, data=value, chunks=chunks, dimension_names=axes)
    elif isinstance(value, pd.DataFrame):
        write_table(parent.create_group(name), value)
    else:
        bulky = [key for key in value if _is_bulky(value[key])]
        small = {key: item for key, item in value.items() if key not in bulky}
        group = parent.create_group(name, attributes={**small, "members": bulky})
        for key in bulky:
            _write(group, key, value[key])


def _read(node: Any) -> Any:
    if isinstance(node, zarr.Array):
        return node[...]
    tree = dict(node.attrs)
    if "members" not in tree:
        return read_table(node)
    members = tree.pop("members")
    return tree | {key: _read(node[key]) for key in members}
