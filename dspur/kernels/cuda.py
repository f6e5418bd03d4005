"""The scan on a GPU, through CuPy. It fills the same scanners as `scan_blocks` does on a CPU."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any

import numpy as np

from dspur.errors import RunError
from dspur.kernels import scan
from dspur.kernels.blocks import Array, Block, Packed, select
from dspur.kernels.families import Batch
from dspur.kernels.layout import Layout
from dspur.kernels.loading import readable
from dspur.kernels.panels import USED, Panels
from dspur.kernels.scan import Profiler, Scanner
from dspur.kernels.scoring import keep_listed

try:
    import cupy
    import cupyx
    import cupyx.scipy.fft

    cupy.cuda.runtime.getDeviceCount()  # fails if there is none
except ImportError as error:
    raise RunError(
        f"device='cuda' needs an NVIDIA GPU and CuPy, from dspur's 'cuda' extra ({error}). "
        "Install it with: pip install 'cupy-cuda12x[ctk]'"
    ) from None
except RuntimeError as error:
    raise RunError(f"device='cuda' found no NVIDIA GPU that it can use: {error}.") from None

PANEL_BYTES = 2**27
_WARP = 32  # threads
_WARPS = 8  # in a block
_RUN = 32  # columns that one warp scores in turn
_AUDITED = 32  # columns of each task that the CPU scans too
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}


def scan_blocks(blocks: Iterable[tuple[int, Block]], scanners: Sequence[Scanner]) -> None:
    with cupy.cuda.Stream.ptds:  # each thread has its own
        card = Card(scanners)
        for number, (first, block) in enumerate(blocks):
            if number == 0:
                _audit(first, select(block, slice(_AUDITED)), scanners)
            card.add(first, block)
        card.finish()


def _audit(first: int, block: Block, scanners: Sequence[Scanner]) -> None:
    """Drivers and cards vary, and a setting such as CUPY_TF32 costs digits without a word."""
    on_cpu, on_card = ([Scanner(s.batch, min(s.keep, 2)) for s in scanners] for _ in range(2))
    scan.scan_blocks([(first, block)], on_cpu)
    card = Card(on_card)
    card.add(first, block)
    card.finish()
    for ours, theirs in zip(on_cpu, on_card, strict=True):
        best = [scanner.top().correlations.max(axis=1) for scanner in (ours, theirs)]
        # A partial correlation of a nearly explained column only nominates, and has few digits.
        if ours.batch.kind != "partials" and not np.abs(best[0] - best[1]).max() < 1e-5:
            raise RunError("The GPU's correlations differ from the CPU's. Use device='cpu'.")


@functools.cache
def _kernel(name: str, stored: str, family_size: int) -> Any:
    source = files("dspur.kernels").joinpath("cuda.cu").read_text()
    return cupy.RawKernel(f"#define STORED {stored}\n#define SHIFTS {family_size}\n{source}", name)


def _launch(
    name: str, grid: tuple[int, ...], *arguments: Any, stored: str = "float", family_size: int = 1
) -> None:
    typed = tuple(np.int64(a) if isinstance(a, int | np.integer) else a for a in arguments)
    _kernel(name, stored, family_size)(grid, (_WARP, _WARPS), typed)


def _grid(columns: int) -> tuple[int]:
    return (-(-columns // _WARPS),)


class Card:
    """What one task keeps on the GPU."""

    def __init__(self, scanners: Sequence[Scanner]) -> None:
        self.stages = [
            (_Samples(layout), plain, transformed)
            for layout, plain, transformed in scan.stages(scanners)
        ]
        self.scorers = {scanner: _Scorer(scanner) for scanner in scanners}
        self.copying = cupy.cuda.Stream(non_blocking=True)
        self.pinned = np.empty(0, np.uint8)

    def add(self, first: int, block: Block) -> None:
        width = max(1, PANEL_BYTES // 4 // block.shape[0])
        for start in range(0, block.shape[1], width):
            panel = select(block, slice(start, start + width))
            stored, kind = self.upload(panel)
            for samples, plain, transformed in self.stages:
                columns, status = samples.standardise(stored, kind, panel, first + start)
                for scanner in plain:
                    self.scorers[scanner].add(columns, first + start)
                if transformed:
                    self.scorers[transformed[0]].transform(columns)
                for scanner in transformed:
                    self.scorers[scanner].add(columns, first + start)
                for scanner in plain + transformed:
                    scanner.end_block(first + start, status)

    def finish(self) -> None:
        for scanner, scorer in self.scorers.items():
            if scorer.fused:
                scanner.keys[:, 0] = scorer.best.get()

    def upload(self, panel: Block) -> tuple[Any, str]:
        """The panel on the card as it is stored, a feature to a row, and its type in C.

        The copy runs beside the scoring of the panel before, which no longer needs the buffers:
        standardising waited for its sums.
        """
        values: Any = readable(panel.codes.T if isinstance(panel, Packed) else panel)
        by_sample = values.strides[0] > values.strides[1]
        values = values if by_sample else values.T
        if values.nbytes > len(self.pinned):
            cupy.cuda.Stream.ptds.synchronize()  # the pool may hand out memory still in use
            self.pinned = cupyx.empty_pinned(values.nbytes, np.uint8)
            self.landing = cupy.empty(values.nbytes, np.uint8)
        staged, landed = (
            buffer[: values.nbytes].view(values.dtype).reshape(values.shape)
            for buffer in (self.pinned, self.landing)
        )
        staged[...] = values
        landed.set(staged, self.copying)
        self.copying.synchronize()
        stored = cupy.ascontiguousarray(landed.T) if by_sample else landed
        return stored, "Calls" if isinstance(panel, Packed) else _c_type(values.dtype)


def _c_type(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return f"{'signed' if dtype.kind == 'i' else 'unsigned'} {_INTEGERS[dtype.itemsize]}"


class _Samples:
    """A layout on the card."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.basis = cupy.asarray(layout.basis.astype(np.float32))
        self.rows = cupy.asarray(layout.rows.astype(np.int32))
        self.groups = cupy.asarray(layout.groups.astype(np.int32))

    def standardise(self, stored: Any, kind: str, panel: Block, first: int) -> tuple[Any, Array]:
        """The unit columns, one a row, and the counts of their statuses."""
        count, stride = stored.shape
        n = self.layout.n
        columns = cupy.empty((count, n), np.float32)
        sums = cupy.empty((4, count), np.float64)
        where = stored, stride, count, self.rows, self.groups, len(self.layout.groups) - 1
        _launch("centre", _grid(count), *where, columns, sums, stored=kind)
        if self.basis.size:
            columns -= (columns @ self.basis) @ self.basis.T
        adjusted = self.layout.freedom < n - 1
        sums[3] = (columns * columns).sum(axis=1, dtype=np.float64) if adjusted else sums[2]
        sums = sums.get()
        panels = Panels(panel, first + np.arange(count), self.layout)
        delicate = panels.decide(sums)
        status = panels.columns.status
        scales = np.where(status == USED, sums[3], np.inf) ** -0.5
        _launch("rescale", _grid(count), columns, n, count, cupy.asarray(scales.astype(np.float32)))
        if len(delicate):
            unit = panels.redo(delicate, select(panel, delicate))
            columns[cupy.asarray(delicate)] = cupy.asarray(unit.astype(np.float32))
        return columns, status


def _by_bucket(batch: Batch) -> tuple[Array, Array]:
    """A table whose row d has the d-th sample of every bucket, and each family's weights for it.

    A gap has weight zero.
    """
    scheme = batch.scheme
    families = len(batch.lengths) // scheme.family_size
    bucket = scheme.bucket[scheme.members]
    order = np.argsort(bucket, kind="stable")
    depth = np.empty_like(bucket)
    depth[order] = np.arange(len(bucket)) - np.searchsorted(bucket[order], bucket[order])
    slots = np.zeros((depth.max() + 1, max(scheme.family_size, _WARP)), np.int32)
    slots[depth, bucket] = scheme.members
    weights = np.zeros((families, *slots.shape), np.float32)
    weights[:, depth, bucket] = batch.weights.transpose(0, 2, 1).reshape(-1, len(bucket))[:families]
    return slots, weights


class _Scorer:
    """A scanner's batch on the card."""

    def __init__(self, scanner: Scanner) -> None:
        batch, scheme = scanner.batch, scanner.batch.scheme
        self.scanner = scanner
        self.kind = batch.kind
        self.family_size = scheme.family_size
        self.widths = cupy.asarray(scheme.widths.astype(np.int32))
        self.fused = self.kind == "families" and scanner.keep == 1  # the kernel keeps the best
        count = len(batch.lengths)
        self.best = cupy.zeros(count, np.int64)
        self.breadth = count  # numbers that scoring a column takes
        if self.kind == "rotations":
            self.weights = replace(batch.weights, spectrum=cupy.asarray(batch.weights.spectrum))
            self.breadth = 4 * len(batch.weights.spectrum)
        elif self.kind == "families":
            self.slots, self.weights = map(cupy.asarray, _by_bucket(batch))
        else:
            self.weights = cupy.asarray(batch.weights[:count])
            if self.kind == "partials":
                self.breadth *= batch.weights.shape[1]

    def transform(self, columns: Any) -> None:
        count, n = columns.shape
        _launch(
            "transform", _grid(count), columns, n, count, self.widths, family_size=self.family_size
        )

    def add(self, columns: Any, first: int) -> None:
        step = len(columns) if self.fused else max(1, PANEL_BYTES // 4 // self.breadth)
        for start in range(0, len(columns), step):
            scores = self._scores(columns[start : start + step], first + start)
            if isinstance(self.scanner, Profiler):
                self.scanner.found.append(scores[:, 0].get())
            elif not self.fused:
                self._nominate(cupy.abs(scores), first + start)

    def _scores(self, columns: Any, first: int) -> Any:
        """Columns × replicates."""
        if self.kind == "dense":
            return columns @ self.weights.T
        if self.kind == "partials":
            return scan.partial_correlations(self.weights, columns.T).T
        if self.kind == "rotations":
            return self.weights.products(columns[:, :, None], cupyx.scipy.fft)[:, :, 0]
        count, n = columns.shape
        scores = cupy.empty((1 if self.fused else count, self.breadth), np.float32)
        grid = -(-count // _RUN), *_grid(len(self.weights))
        where = columns, n, count, first, _RUN
        families = self.slots, len(self.slots), self.weights, len(self.weights)
        outputs = int(self.fused), self.best, scores
        _launch("score", grid, *where, *families, *outputs, family_size=self.family_size)
        return scores

    def _nominate(self, scores: Any, first: int) -> None:
        """Bring back only the scores that might be among a replicate's best."""
        scanner = self.scanner
        each = len(scores) // scanner.keep
        wanted = scores > cupy.asarray(scanner.floor)
        if each:  # the maxima of `keep` groups of columns are `keep` scores at or above their least
            groups = scores[: each * scanner.keep].reshape(each, scanner.keep, -1)
            wanted &= scores >= groups.max(axis=0).min(axis=0)
        columns, replicates = cupy.nonzero(wanted)
        found = scores[columns, replicates].get(), first + columns.get(), replicates.get()
        keep_listed(*found, scanner.keys, scanner.filled, scanner.floor)
