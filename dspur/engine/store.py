"""The Zarr store of a run: what job it is, its checkpoints, and its results once it has them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import zarr

import dspur
from dspur.data.files import File, PathLike
from dspur.engine import lease, trees
from dspur.engine.journal import Journal
from dspur.engine.trees import Tree
from dspur.errors import InputError, RunError, listed, redact

FORMAT = 2
_MOST_APART = 10  # results with a group each, which costs about 40 files


def attributes(file: File, key: str) -> Tree | None:
    """What dspur recorded under `key`; None for an empty place. Anything else is refused."""
    with file.reaching() as (system, path):
        system.invalidate_cache()
        if not system.exists(path):
            return None
        if system.isdir(path):
            names = {name.rstrip("/").rpartition("/")[2] for name in system.ls(path, detail=False)}
            if all(not name or lease.is_lock(name) or name.endswith(".partial") for name in names):
                return None
            with suppress(FileNotFoundError, KeyError, ValueError):
                return dict(json.loads(system.cat_file(f"{path}/zarr.json"))["attributes"][key])
    what = "a store of dspur's results" if key == "dspur" else "a design that dspur converted"
    raise InputError(f"{file} exists and is not {what}. It was left untouched.")


@contextmanager
def writing(file: File) -> Iterator[None]:
    """Report a failed write in words that say how to go on."""
    try:
        with file.reaching():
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
        release = self.about["versions"]["dspur"]
        if self.about["format_version"] < FORMAT or release != dspur.__version__:
            why = f"It is from another release of dspur ({release}), whose methods may differ."
            if self.about["complete"]:
                why += " dspur report and dspur.load still read its result."
            raise self._refusal(why)
        stored = self.about["job"]
        job = json.loads(json.dumps(job))
        changed = [key for key in {**stored, **job} if stored.get(key) != job.get(key)]
        if resamples < self.about["n_resamples"]:
            changed.append(f"n_resamples, which was {self.about['n_resamples']} and can only grow")
        if changed:
            raise self._refusal(f"What differs: {listed(changed)}.")
        return bool(self.about["complete"] and resamples == self.about["n_resamples"])

    def _refusal(self, why: str) -> InputError:
        return InputError(
            f"{self.file} belongs to a different job, and was left untouched. {why} "
            "Give this job a store of its own."
        )

    @contextmanager
    def open(self, job: Tree, resamples: int, versions: Tree) -> Iterator[Journal]:
        """Become the store's one writer. Earlier results stay readable until `finish`."""
        with ExitStack() as stack:
            with writing(self.file):
                self.lease = stack.enter_context(lease.Lease(self.file))
            self.about = self._about()  # another run may have written since it was read
            self.holds(job, resamples)
            self.unfinished: Tree = {
                "format_version": FORMAT,
                "job": job,
                "n_resamples": resamples,
                "versions": versions,
                "complete": False,
            }
            with self._writing():
                if self.about is None:
                    zarr.create_group(self.file.url, attributes={"dspur": self.unfinished})
                self.root = zarr.open_group(self.file.url, mode="r+")
                # An empty array, as Zarr would warn of the files in a group that are not its own.
                if "work" not in self.root:
                    self.root.create_array("work", shape=(0,), dtype="u1", dimension_names=["none"])
            self.journal = Journal(self.file.child("work"), self._writing)
            try:
                yield self.journal
            except BaseException:
                with suppress(RunError):  # the first fault is the one to report
                    self.journal.write()
                raise

    def finish(self, results: Iterable[Tree], count: int, several: bool) -> None:
        self.journal.tidy()
        with self._writing():
            self.root.attrs["dspur"] = self.unfinished
            del self.root["results"]
            del self.root["stacked"]
            is_stacked = count > _MOST_APART
            if is_stacked:
                trees.write_stacked(self.root.create_group("stacked"), results)
            else:
                trees.write_apart(self.root.create_group("results"), results)
            self.lease.check()
            done = {
                "complete": True,
                "count": count,
                "several": several,
                "stacked": is_stacked,
            }
            self.about = self.unfinished | done
            self.root.attrs["dspur"] = self.about

    def results(self) -> tuple[Iterator[Tree], bool]:
        """The stored results, and whether they are a mapping by response."""
        if self.about is None:
            raise InputError(f"There is no store at {self.file}.")
        if not self.about["complete"]:
            raise InputError(
                f"The run in {self.file} is unfinished. Repeat the command that began it to resume."
            )
        return self._trees(self.about), self.about["several"]

    def _trees(self, about: Tree) -> Iterator[Tree]:
        try:
            root = zarr.open_group(self.file.url, mode="r")
            if about.get("stacked"):
                yield from trees.read_stacked(root["stacked"])
            else:
                yield from trees.read_apart(root["results"], about["count"])
        except (KeyError, FileNotFoundError, json.JSONDecodeError) as error:
            raise InputError(f"{self.file} is damaged: part of it is missing ({error}).") from None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with writing(self.file):
            self.lease.check()
            yield
