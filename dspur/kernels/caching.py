"""Keep compiled kernels on disk, for as long as their source and that of their helpers stands."""

import functools
import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

_IMPORT = re.compile(rb"^from dspur\.kernels\.([\w.]+) import", re.MULTILINE)


@functools.cache
def source_digest(path: Path) -> str:
    """A hash of a module of kernels, and of those that it imports names from."""
    source = path.read_bytes()
    names = [name.decode().replace(".", "/") for name in _IMPORT.findall(source)]
    imported = [Path(__file__).parent / f"{name}.py" for name in names]
    inherited = "".join(map(source_digest, imported))
    return hashlib.sha256(source + inherited.encode()).hexdigest()


class _Cache(FunctionCache):
    """Numba's own cache notices a change only in the file of the kernel itself."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        sources = source_digest(Path(self._py_func.__code__.co_filename))
        return (*super()._index_key(signature, codegen), sources)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first get ready to compile, which takes longer than most scans."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def cache_on_disk(dispatcher: Any) -> None:
    """Where Numba finds no folder to write to, each process compiles for itself."""
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func)
