"""Local paths and fsspec URLs, behind one small class that workers can unpickle."""

import hashlib
import importlib
import os
import re
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import fsspec

from dspur.errors import InputError, redact

PathLike = str | os.PathLike[str]
_HASHED_BYTES = 2**28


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

    @property
    def suffix(self) -> str:
        """The lower-case extension, under any compression."""
        name = re.sub(r"\.(gz|bz2|xz|zip)$", "", self.shown.rstrip("/").lower())
        return Path(name).suffix

    def exists(self) -> bool:
        system, path = self.located
        return bool(system.exists(path))

    def is_folder(self) -> bool:
        system, path = self.located
        return bool(system.isdir(path))

    def size(self) -> int:
        system, path = self.located
        return int(system.size(path))

    def renamed(self, old: str, new: str) -> "File":
        """The file whose name ends in `new` where this one's ends in `old`."""
        cut = -len(old) or None
        return File(self.url[:cut] + new, self.shown[:cut] + new)

    def child(self, name: str) -> "File":
        return File(f"{self.url.rstrip('/')}/{name}", f"{self.shown.rstrip('/')}/{name}")

    def require(self) -> "File":
        if not self.exists():
            raise InputError(f"{self} does not exist.")
        return self

    def open(self, mode: str = "rb") -> Any:
        system, path = self.located
        return system.open(path, mode)

    def read(self, start: int, stop: int) -> bytes:
        system, path = self.located
        data: bytes = system.cat_file(path, start=start, end=stop)
        if len(data) != stop - start:
            raise InputError(f"{self} ends early: it is truncated, or changed during the run.")
        return data

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        system, path = self.require().located
        try:
            with system.open(
                path, "rt", compression="infer", encoding="utf-8-sig", newline=""
            ) as stream:
                yield stream
        except UnicodeDecodeError:
            raise InputError(f"{self} is not UTF-8 text. Save it as UTF-8.") from None
        except (EOFError, OSError, zlib.error) as error:
            raise InputError(f"{self} cannot be read to its end: {error}.") from None


def fingerprint(files: Iterable[File]) -> str:
    """A hash of the contents or, past 256 MB, of each file's size and time of change."""
    digest = hashlib.sha256()
    for file in files:
        system, path = file.located
        found = system.find(path, detail=True) if file.is_folder() else {path: system.info(path)}
        small = sum(entry["size"] for entry in found.values()) <= _HASHED_BYTES
        for name, entry in sorted(found.items()):
            stamp = [entry.get(key) for key in ("size", "mtime", "ETag", "etag")]
            digest.update(system.cat_file(name) if small else repr(stamp).encode())
    return digest.hexdigest()


class Scratch:
    """A temporary folder that lasts as long as the object that made it, not its pickled copies."""

    def __init__(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="dspur-")
        self.folder = File(folder.name, "the temporary copy of the design")
        weakref.finalize(self, folder.cleanup)


def extra(module: str, name: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"This needs {module}, which comes with dspur's '{name}' extra. "
            f"Install it with: pip install {module.split('.')[0]}"
        ) from None
