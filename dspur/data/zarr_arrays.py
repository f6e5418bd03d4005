"""Zarr arrays that cannot lose a chunk unnoticed.

Zarr leaves out a chunk that holds only the fill value, and reads an absent one as that value.
dspur writes every chunk, with a checksum, and marks its arrays so that readers can insist on them.
"""

import asyncio
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.sync import sync

from dspur.errors import InputError, RunError, redact
from dspur.kernels.blocks import Array

Chunk = tuple[int, ...]  # a place in the grid of an array's files
_MARK = "every_chunk_written"


def create(
    group: zarr.Group,
    name: str,
    shape: Sequence[int],
    dtype: np.dtype[Any],
    chunks: Sequence[int],
    axes: Sequence[str],
    compressor: Literal["lz4", "zstd"] = "lz4",
) -> Any:
    """An array whose chunks are all written. Objects are stored as text."""
    blosc = BloscCodec(cname=compressor, clevel=1, shuffle="shuffle")
    return group.create_array(
        name,
        shape=tuple(shape),
        dtype=str if dtype.kind in "OUT" else dtype.newbyteorder("="),
        chunks=tuple(max(1, min(pair)) for pair in zip(chunks, shape, strict=True)),
        dimension_names=axes,
        compressors=[blosc, Crc32cCodec()],
        attributes={_MARK: True},
        config={"write_empty_chunks": True},
    )


def in_whole_chunks(pieces: Iterable[Array], height: int) -> Iterator[tuple[slice, Array]]:
    """Consecutive pieces of rows, and their places, regrouped so that no chunk is written twice."""
    held: list[Array] = []
    start = stop = 0
    for piece in pieces:
        held.append(piece)
        stop += len(piece)
        if stop - start >= height:
            rows = np.concatenate(held)
            whole = len(rows) // height * height
            yield slice(start, start + whole), rows[:whole]
            held = [rows[whole:]]
            start += whole
    if stop > start:
        yield slice(start, stop), np.concatenate(held)


def has_every_chunk(array: Any) -> bool:
    """Whether the array's writer promised that no chunk is left out."""
    return bool(array.attrs.get(_MARK))


def read(array: Any, where: Any = (), whole: bool = False) -> Array:
    """`array[where]`, for slices. If `whole`, or if the array is marked, no chunk may be absent."""
    where = where if isinstance(where, tuple) else (where,)
    try:
        values: Array = array[where]
        lost = _absent(array, _chunks(array, where)) if whole or has_every_chunk(array) else []
    except MemoryError:
        raise
    except Exception as error:  # each codec and each kind of store has errors of its own
        raise RunError(
            redact(f"Cannot read {_name(array)}, which may be damaged: {error}.")
        ) from None
    if lost:
        raise damaged(array, lost[0])
    return values


def require_whole(group: Any, names: Iterable[str]) -> None:
    """Refuse an absent chunk in any of these arrays, which are never blank, that the group has."""
    for name in names:
        if name in group and (absent := absent_chunks(group[name])):
            raise damaged(group[name], absent[0])


def damaged(array: Any, chunk: Chunk, advice: str = "") -> InputError:
    return InputError(
        f"{_name(array)} is damaged: its chunk {array.metadata.encode_chunk_key(chunk)} is "
        f"missing. Copy the store again, or make it anew.{advice}"
    )


def absent_chunks(array: Any) -> list[Chunk]:
    """The chunks of the whole array that the store does not hold."""

    async def listing() -> set[str]:
        with suppress(Exception):  # a web server need not list its files
            return {key async for key in array.store.list_prefix(array.path)}
        return set()

    listed = sync(listing())
    return _absent(array, [at for at in _chunks(array, ()) if _key(array, at) not in listed])


def extent(array: Any, chunk: Chunk) -> list[slice]:
    """The part of the array that a chunk holds."""
    axes = zip(chunk, array.shards or array.chunks, array.shape, strict=True)
    return [slice(at * step, min((at + 1) * step, length)) for at, step, length in axes]


def _chunks(array: Any, where: tuple[slice, ...]) -> list[Chunk]:
    axes = []
    for axis, step in enumerate(array.shards or array.chunks):
        start, stop, _ = (where[axis] if axis < len(where) else slice(None)).indices(
            array.shape[axis]
        )
        axes.append(range(start // step, math.ceil(stop / step)) if start < stop else range(0))
    return list(itertools.product(*axes))


def _absent(array: Any, chunks: list[Chunk]) -> list[Chunk]:
    async def ask() -> list[bool]:
        return await asyncio.gather(*(array.store.exists(_key(array, at)) for at in chunks))

    return [at for at, exists in zip(chunks, sync(ask()), strict=True) if not exists]


def _key(array: Any, chunk: Chunk) -> str:
    return f"{array.path}/{array.metadata.encode_chunk_key(chunk)}".lstrip("/")


def _name(array: Any) -> str:
    store = array.store
    root = getattr(store, "root", None) or getattr(store, "path", "memory")
    return redact(f"{root}/{array.path}".rstrip("/"))
