"""`dspur.convert`: write any design once to a compact Zarr store, chunked along its features."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from dspur.data.design import Design
from dspur.data.files import File, PathLike
from dspur.data.formats.zarrs import DESIGN_FORMAT, write_table
from dspur.data.opening import open_design
from dspur.engine.lease import Lease
from dspur.engine.passes import Blocks, each_span
from dspur.engine.runner import running
from dspur.engine.shards import Shards
from dspur.engine.store import attributes, writing
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Packed, unpack

_CHUNK_BYTES, _SPAN_BYTES = 2**22, 2**25


def convert(
    source: Any, store: PathLike, *, scheduler: Any = None, progress: bool = False, **reading: Any
) -> Design:
    """Write a design to a new Zarr store, in bounded memory, and return the store's design.

    Hard genotype calls take 2 bits each; other values keep their type and are compressed.
    `source` and the other keywords are those of `dspur.open`.
    """
    file = File.at(store)
    if (attributes(file, "dspur_design") or {}).get("complete"):
        raise InputError(f"{file} already holds a converted design. It was left untouched.")
    design = open_design(source, **reading)
    (n, p), packed = design.shape, design.source.packed
    about: dict[str, Any] = {
        "format_version": DESIGN_FORMAT,
        "shape": [n, p],
        "genotypes": design.genotypes,
    }
    with running(scheduler, progress) as runner:
        shards = Shards.of(design.source, runner)
        with writing(file), Lease(file):
            root = zarr.open_group(
                file.url, mode="a", attributes={"dspur_design": about | {"complete": False}}
            )
            for name in ("calls", "values", "samples", "features", "phenotypes"):
                if name in root:  # from a conversion that was cut short
                    del root[name]
            width = min(p, max(1, _CHUNK_BYTES // design.source.column_bytes))
            array = root.create_array(
                "calls" if packed else "values",
                shape=(p, -(-n // 4)) if packed else (n, p),
                chunks=(width, -(-n // 4)) if packed else (n, width),
                dtype=np.uint8 if packed else design.source.dtype.newbyteorder("="),
                dimension_names=["feature", "byte"] if packed else ["sample", "feature"],
                compressors=BloscCodec(
                    cname="lz4" if packed else "zstd", clevel=1, shuffle="shuffle"
                ),
            )
            # Only this process writes, and only whole chunks, so no chunk has two writers.
            most = max(1, _SPAN_BYTES // design.source.column_bytes)
            start = 0
            for rows in _in_multiples(
                each_span(shards, "Converting", _by_feature, packed, most=most), width
            ):
                if packed:
                    array[start : start + len(rows)] = rows
                else:
                    array[:, start : start + len(rows)] = rows.T
                start += len(rows)
            _write_labels(root, design)
            root.attrs["dspur_design"] = about | {"complete": True}
    return open_design(store)


def _by_feature(blocks: Blocks, packed: bool) -> Array:
    return np.concatenate(
        [b.codes if packed and isinstance(b, Packed) else unpack(b).T for _, b in blocks]
    )


def _in_multiples(pieces: Iterator[Array], unit: int) -> Iterator[Array]:
    held: list[Array] = []
    for piece in pieces:
        rows = np.concatenate([*held, piece])
        whole = len(rows) // unit * unit
        held = [rows[whole:]]
        if whole:
            yield rows[:whole]
    yield from (rows for rows in held if len(rows))


def _write_labels(root: Any, design: Design) -> None:
    write_table(root.create_group("phenotypes"), design.phenotypes)
    if design.ids is not None and not design.numbered:
        write_table(root.create_group("samples"), design.ids)
    if design.labels.readers:
        group = root.create_group("features")
        for table in design.labels.chunks():
            write_table(group, table, int(table.index[0]), design.shape[1])
