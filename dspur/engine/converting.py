"""`dspur.convert`: write any design once to a compact Zarr store, chunked along its features."""

from typing import Any, Unpack

import numpy as np
import zarr

from dspur.data import zarr_arrays
from dspur.data.design import Design
from dspur.data.files import File, PathLike
from dspur.data.formats.zarrs import DESIGN_FORMAT
from dspur.data.opening import open_design
from dspur.data.sources import Source
from dspur.data.zarr_tables import write_table
from dspur.engine.lease import Lease
from dspur.engine.runner import running
from dspur.engine.shards import Shards
from dspur.engine.store import attributes, writing
from dspur.engine.tasks import Blocks, map_blocks
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Packed, unpack
from dspur.options.keywords import with_options
from dspur.options.sets import ConvertOptions

_CHUNK_BYTES = 2**22
_SPAN_BYTES = 2**25


@with_options
def convert(source: object, store: PathLike, **options: Unpack[ConvertOptions]) -> Design:
    """Write a design to a new Zarr store, in bounded memory, and return the store's design.

    Hard genotype calls take 2 bits each; other values keep their type and are compressed.

    Parameters
    ----------
    source
        Anything that `dspur.open` takes.
    store
        The folder or URL to write.
    """
    file = File.at(store)
    _require_free(file)
    design = open_design(
        source,
        features_in=options["features_in"],
        id_column=options["id_column"],
        layer=options["layer"],
        na_values=options["na_values"],
    )
    about: dict[str, Any] = {
        "format_version": DESIGN_FORMAT,
        "shape": list(design.shape),
        "genotypes": design.genotypes,
        "notes": list(design.notes),
        "complete": False,
    }
    with running(options["scheduler"], options["progress"]) as runner:
        shards = Shards.of(design.source, runner)
        with writing(file), Lease(file) as lease:
            _require_free(file)  # another process may have finished meanwhile
            root = zarr.open_group(file.url, mode="a", attributes={"dspur_design": about})
            for name in ("calls", "values", "samples", "features", "phenotypes"):
                del root[name]  # from a conversion that was cut short
            _write_values(root, design.source, shards, lease)
            tables = _write_tables(root, design)
            lease.check()
            root.attrs["dspur_design"] = about | {"tables": tables, "complete": True}
    return open_design(store)


def _require_free(file: File) -> None:
    if (attributes(file, "dspur_design") or {}).get("complete"):
        raise InputError(f"{file} already holds a converted design. It was left untouched.")


def _write_values(root: zarr.Group, source: Source, shards: Shards, lease: Lease) -> None:
    n, p = source.shape
    width = max(1, _CHUNK_BYTES // source.column_bytes)
    if source.packed:
        stride = -(-n // 4)
        axes = ["feature", "byte"]
        array = zarr_arrays.create(
            root, "calls", (p, stride), np.dtype("u1"), (width, stride), axes
        )
    else:
        axes = ["sample", "feature"]
        array = zarr_arrays.create(root, "values", (n, p), source.dtype, (n, width), axes, "zstd")
    most = max(1, _SPAN_BYTES // source.column_bytes)
    pieces = map_blocks(shards, "Converting", _by_feature, source.packed, most=most)
    # Only this process writes, and only whole chunks, so no chunk has two writers.
    for features, rows in zarr_arrays.in_whole_chunks(pieces, width):
        lease.check()
        if source.packed:
            array[features] = rows
        else:
            array[:, features] = rows.T


def _by_feature(blocks: Blocks, packed: bool) -> Array:
    return np.concatenate(
        [b.codes if packed and isinstance(b, Packed) else unpack(b).T for _, b in blocks]
    )


def _write_tables(root: zarr.Group, design: Design) -> list[str]:
    n, p = design.shape
    write_table(root, "phenotypes", [design.phenotypes], n)
    tables = ["phenotypes"]
    if design.ids is not None and not design.numbered:
        write_table(root, "samples", [design.ids], n)
        tables.append("samples")
    if design.labels.readers:
        write_table(root, "features", design.labels.chunks(), p)
        tables.append("features")
    return tables
