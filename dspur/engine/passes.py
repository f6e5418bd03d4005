"""The graph of a pass: a task for each span of columns and bundle of replicates, then a tree."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

import dspur
from dspur.engine.runner import Runner, share
from dspur.engine.shards import Shards
from dspur.errors import RunError
from dspur.kernels.blocks import Array, Block
from dspur.kernels.families import GROUP, Batch, Given, Replicates
from dspur.kernels.layout import Layout
from dspur.kernels.panels import finite_columns
from dspur.kernels.scan import Profiler, Scanner, Top, merge, stack

Blocks = Iterable[tuple[int, Block]]
_FAN = 8


@dataclass(frozen=True)
class Scan:
    """Families of the replicates in `node`, each of which keeps its `keep` best columns."""

    node: Delayed
    layout: Layout
    shifts: int
    families: range
    keep: int
    profile: bool = False
    depth: int = 1  # vectors to a family

    @classmethod
    def of(
        cls, replicates: Replicates, families: range, keep: int, profile: bool = False
    ) -> "Scan":
        return cls(share(replicates), replicates.layout, replicates.shifts, families, keep, profile)

    @property
    def bytes(self) -> int:
        """What a task holds for it."""
        return len(self.families) * (
            4 * self.layout.n * self.depth + self.shifts * (16 * self.keep + 24)
        )

    @property
    def seconds(self) -> float:
        """Roughly what one column costs."""
        return len(self.families) * (self.layout.n * self.depth * 2e-11 + self.shifts * 2.5e-10)


def scan_pass(shards: Shards, scans: Sequence[Scan], name: str, label: str) -> list[Top]:
    """Run the scans in one pass over the design, or finish the pass journalled as `name`."""
    runner, done = shards.runner, 0
    tops: list[Top] = []
    if saved := runner.journal.load(name):
        done, fields = int(saved["done"]), Top.__dataclass_fields__
        tops = [Top(*(saved[f"{field}{i}"] for field in fields)) for i in range(len(scans))]
    columns = sum(stop - start for start, stop in shards.windows)
    layouts = {scan.layout.key: scan.layout for scan in scans}.values()
    loading = sum(layout.n * (1e-9 + 5e-11 * layout.basis.shape[1]) for layout in layouts)
    tasks = runner.task_count(columns * (loading + sum(scan.seconds for scan in scans)))
    # Every span starts its candidates from nothing, so narrow ones would mostly do that.
    narrowest = max(
        64 if shards.n > 2**15 else 1024, 32 * max(s.keep * (not s.profile) for s in scans)
    )
    pieces = max(1, min(tasks, columns // narrowest))
    bundles = _bundles(scans, math.ceil(tasks / pieces), runner.budget // 2)
    spans = shards.spans(columns / max(1, min(pieces, math.ceil(tasks / len(bundles)))), done)
    nodes = [
        dask.delayed(_batches)(share([s.families for _, s in bundle]), *(s.node for _, s in bundle))
        for bundle in bundles
    ]
    for stretch in runner.stretches(label, len(spans), len(bundles)):
        leaves = [
            [
                span.task(
                    _scan,
                    node,
                    share([(s.keep, s.profile) for _, s in bundle]),
                    shards.p,
                    runner.device,
                    dspur.__version__,
                )
                for span in spans[stretch]
            ]
            for node, bundle in zip(nodes, bundles, strict=True)
        ]
        results = runner.compute([_tree(row) for row in leaves], [t for row in leaves for t in row])
        parts: list[list[Top]] = [[] for _ in scans]
        for bundle, result in zip(bundles, results, strict=True):
            for (number, _), top in zip(bundle, result, strict=True):
                parts[number].append(top)
        tops = _merge(tops, [*map(stack, parts)]) if tops else [*map(stack, parts)]
        state = {f"{k}{i}": v for i, top in enumerate(tops) for k, v in vars(top).items()}
        runner.journal.save(name, done=spans[stretch][-1].stop, **state)
    return tops


def each_span(
    shards: Shards, label: str, function: Callable[..., Any], *shared: Any, most: int = 2**18
) -> Iterator[Any]:
    """`function(blocks, *shared)` for spans of at most `most` columns, in column order."""
    runner, nodes = shards.runner, [share(value) for value in shared]
    spans = shards.spans(min(most, shards.p / runner.task_count(shards.p * shards.n * 1e-9)))
    for stretch in runner.stretches(label, len(spans), most=2 * runner.workers):
        tasks = [span.task(function, *nodes) for span in spans[stretch]]
        yield from runner.compute(tasks, tasks)


def gather(shards: Shards, layout: Layout, columns: Array) -> Array:
    """Some columns in any order, as rows of float64 in layout order, with NaN for missing."""
    distinct, order = np.unique(columns, return_inverse=True)
    (block,) = shards.runner.compute([shards.take(distinct)])
    return finite_columns(block, distinct, layout)[order]


def count_fates(shards: Shards, layout: Layout) -> Array:
    """How many columns a pass uses, and how many it leaves out for each reason."""
    scans = [Scan.of(Given(layout, np.zeros((1, layout.n))), range(1), 1)]
    return scan_pass(shards, scans, f"wave-{layout.key}", "Counting features")[0].fates


def _bundles(scans: Sequence[Scan], wanted: int, budget: int) -> list[list[tuple[int, Scan]]]:
    """Deal the scans' families into at least `wanted` bundles, where they can be divided."""
    groups = [math.ceil(len(scan.families) / GROUP) for scan in scans]
    count = max(wanted, math.ceil(sum(scan.bytes for scan in scans) / budget))
    bundles: list[list[tuple[int, Scan]]] = [[] for _ in range(min(count, sum(groups)))]
    share_of, place = sum(scan.seconds for scan in scans) / len(bundles), 0.0
    for number, scan in enumerate(scans):
        each = scan.seconds / groups[number]
        homes = [
            min(int((place + (g + 0.5) * each) / share_of), len(bundles) - 1)
            for g in range(groups[number])
        ]
        cuts = [g for g in range(groups[number]) if g == 0 or homes[g] != homes[g - 1]]
        for low, high in pairwise([*cuts, groups[number]]):
            families = scan.families[low * GROUP : high * GROUP]
            bundles[homes[low]].append((number, replace(scan, families=families)))
        place += scan.seconds
    return [bundle for bundle in bundles if bundle]


def _kernels(device: str) -> Any:
    return import_module("dspur.kernels.cuda" if device == "cuda" else "dspur.kernels.scan")


def _present(device: str) -> None:
    _kernels(device)


def use_device(runner: Runner, device: str) -> None:
    """Scan there from now on. It is the workers that need a GPU, so one of them is asked."""
    runner.device = device
    if device != "cpu":
        runner.compute([dask.delayed(_present)(device)])


def _batches(families: list[range], *replicates: Replicates) -> list[Batch]:
    return [each.batch(part) for each, part in zip(replicates, families, strict=True)]


def _scan(
    blocks: Blocks,
    batches: list[Batch],
    wishes: list[tuple[int, bool]],
    total: int,
    device: str,
    version: str,
) -> list[Top]:
    if version != dspur.__version__:
        raise RunError(f"A worker has dspur {dspur.__version__}, and the client has {version}.")
    scanners = [
        Profiler(batch, keep, total) if profile else Scanner(batch, keep)
        for batch, (keep, profile) in zip(batches, wishes, strict=True)
    ]
    _kernels(device).scan_blocks(blocks, scanners)
    return [scanner.top() for scanner in scanners]


def _merge(*results: list[Top]) -> list[Top]:
    return [merge(tops) for tops in zip(*results, strict=True)]


def _tree(level: list[Delayed]) -> Delayed:
    while len(level) > 1:
        level = [dask.delayed(_merge)(*level[i : i + _FAN]) for i in range(0, len(level), _FAN)]
    return level[0]
