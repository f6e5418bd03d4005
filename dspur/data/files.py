"""Local paths and fsspec URLs, behind one small class that workers can unpickle."""

import hashlib
import importlib
import io
import os
import re
import shutil
import signal
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import fsspec

from dspur.errors import InputError, RunError, redact

PathLike = str | os.PathLike[str]
_HASHED_BYTES = 2**28
_READ_BYTES = 2**22
_COMPRESSIONS = {
    ".gz": "gzip",
    ".bgz": "gzip",
    ".bz2": "bz2",
    ".xz": "xz",
    ".zip": "zip",
    ".zst": "zstd",
}


@dataclass(frozen=True)
class File:
    """A file or folder. Its `str` is safe to show: a URL loses its password and query."""

    url: str
    shown: str

    @classmethod
    def at(cls, location: PathLike) -> "File":
        if isinstance(location, File):
            return location
        text = os.fspath(location)
        if text.startswith("file://"):
            from urllib.request import url2pathname

            text = url2pathname(re.sub(r"^file://(localhost(?=/))?", "", text))
        return cls(text if "://" in text else str(Path(text).expanduser().absolute()), redact(text))

    def __str__(self) -> str:
        return self.shown

    __repr__ = __str__

    def __fspath__(self) -> str:
        return self.url

    @property
    def local(self) -> bool:
        return "://" not in self.url

    @property
    def located(self) -> tuple[Any, str]:
        """The fsspec file system, and the path within it."""
        if self.local:
            return fsspec.filesystem("file"), self.url
        try:
            return fsspec.core.url_to_fs(self.url)
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {self}: {error}") from None

    @contextmanager
    def reaching(self) -> Iterator[tuple[Any, str]]:
        """`located`, for calls to a server, whose client may raise errors of any class."""
        located = self.located
        try:
            yield located
        except (FileNotFoundError, FileExistsError, InputError, RunError):
            raise
        except Exception as error:
            if self.local:
                raise
            cause = redact(str(error) or type(error).__name__)
            raise RunError(
                f"Cannot reach {self}: {cause}. Check the address and your credentials."
            ) from None

    @property
    def suffix(self) -> str:
        """The lower-case extension, under any compression."""
        name = Path(self.shown.lower())
        return Path(name.stem).suffix if self.compression else name.suffix

    @property
    def compression(self) -> str | None:
        """fsspec's name for the compression that the extension stands for."""
        return _COMPRESSIONS.get(Path(self.shown).suffix.lower())

    def exists(self) -> bool:
        with self.reaching() as (system, path):
            return bool(system.exists(path))

    def is_folder(self) -> bool:
        with self.reaching() as (system, path):
            return bool(system.isdir(path))

    def size(self) -> int:
        with self.reaching() as (system, path):
            return int(system.size(path))

    def same_as(self, other: "File") -> bool:
        """Whether the two are one file, however they are spelt or linked."""
        if self.local and other.local and self.exists() and other.exists():
            return Path(self.url).samefile(other.url)
        return self.located == other.located

    def renamed(self, old: str, new: str) -> "File":
        """The file whose name ends in `new` where this one's ends in `old`."""
        name, mark, query = (self.url, "", "") if self.local else self.url.partition("?")
        cut = -len(old) or None
        return File(name[:cut] + new + mark + query, self.shown[:cut] + new)

    def child(self, name: str) -> "File":
        return File(f"{self.url.rstrip('/')}/{name}", f"{self.shown.rstrip('/')}/{name}")

    def require(self) -> "File":
        if not self.exists():
            raise InputError(f"{self} does not exist.")
        return self

    def remove(self) -> None:
        """Remove the file, if it is there."""
        with suppress(FileNotFoundError), self.reaching() as (system, path):
            system.rm_file(path)

    def open(self, mode: str = "rb", **options: Any) -> Any:
        with self.reaching() as (system, path):
            return system.open(path, mode, **options)

    def read(self, start: int, stop: int) -> bytes:
        with self.reaching() as (system, path):
            data: bytes = system.cat_file(path, start=start, end=stop)
        if len(data) != stop - start:
            raise InputError(f"{self} ends early: it is truncated, or changed during the run.")
        return data

    def decompressed(self) -> Any:
        """A stream of the bytes under any compression."""
        self.require()
        if self.compression != "zstd":
            return self.open(compression=self.compression)
        import pyarrow  # fsspec would need another package for it

        return pyarrow.CompressedInputStream(self.open(), "zstd")

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        try:
            with (
                self.decompressed() as data,
                io.TextIOWrapper(data, "utf-8-sig", newline="") as text,
            ):
                yield text
        except UnicodeDecodeError:
            raise InputError(f"{self} is not UTF-8 text. Save it as UTF-8.") from None
        except (EOFError, OSError, zlib.error) as error:
            raise InputError(f"{self} cannot be read to its end: {error}.") from None

    @contextmanager
    def replacing(self, **options: Any) -> Iterator[IO[bytes]]:
        """A stream whose bytes become this file, or replace it, only once they are whole."""
        partial = self.renamed("", f".{os.urandom(4).hex()}.partial")
        system, path = self.located
        try:
            with partial.open("wb", **options) as stream:
                yield stream
            system.mv(partial.located[1], path)
        finally:
            partial.remove()


def fingerprint(files: Iterable[File], thorough: bool = False) -> str:
    """A hash of the contents of files and folders.

    Unless `thorough`, a server's own tag stands for a file's contents and, past 256 MB, so do its
    time of change and its first and last bytes.
    """
    digest = hashlib.sha256()
    for file in files:
        with file.require().reaching() as (system, path):
            system.invalidate_cache()
            is_folder = system.isdir(path)
            found = system.find(path, detail=True) if is_folder else {path: system.info(path)}
            is_small = sum(entry["size"] or 0 for entry in found.values()) <= _HASHED_BYTES
            for name, entry in sorted(found.items()):
                digest.update(repr((name.removeprefix(path), entry["size"])).encode())
                tag = entry.get("ETag") or entry.get("etag")
                if thorough or (is_small and not tag):
                    with system.open(name, "rb") as stream:
                        while data := stream.read(_READ_BYTES):
                            digest.update(data)
                    continue
                digest.update(repr(tag or entry.get("mtime")).encode())
                if not (tag or is_folder):
                    digest.update(file.read(0, min(_READ_BYTES, entry["size"])))
                    digest.update(file.read(max(0, entry["size"] - _READ_BYTES), entry["size"]))
    return digest.hexdigest()


class Scratch:
    """A temporary folder that lasts as long as the object that made it, not its copies."""

    def __init__(self) -> None:
        with self.writing():
            path = tempfile.mkdtemp(prefix="dspur-")
        self.folder = File(path, "the temporary copy of the design")
        _SCRATCH_OWNERS[path] = os.getpid()
        weakref.finalize(self, _remove_scratch, path)
        # By default SIGTERM, as from a batch system, ends Python without running finalisers.
        unhandled = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        if unhandled and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, _terminate)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Name the temporary folder if a write to it fails."""
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Cannot write a copy of the design to the temporary folder "
                f"{tempfile.gettempdir()}: {error.strerror or error}. "
                "Set TMPDIR to a folder with more room."
            ) from None


_SCRATCH_OWNERS: dict[str, int] = {}  # a forked child must leave its parent's folders alone


def _remove_scratch(path: str) -> None:
    if _SCRATCH_OWNERS.pop(path, None) == os.getpid():
        shutil.rmtree(path, ignore_errors=True)


def _terminate(number: int, _frame: object) -> None:
    for path in list(_SCRATCH_OWNERS):
        _remove_scratch(path)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def extra(module: str, name: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"This needs {module}, which comes with dspur's '{name}' extra. "
            f"Install it with: pip install {module.split('.')[0]}"
        ) from None
