"""The graph of a scan: a task for each span of columns and bundle of replicates, then a tree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from importlib import import_module
from itertools import pairwise
from types import ModuleType

import dask
import numpy as np
from dask.delayed import Delayed

import dspur
from dspur.engine.journal import Key
from dspur.engine.runner import Runner, share
from dspur.engine.shards import Shards, Span
from dspur.engine.tasks import Blocks, call
from dspur.engine.waves import Arrays, Part, Request, in_waves
from dspur.errors import RunError
from dspur.kernels.blocks import Array
from dspur.kernels.families import GROUP, Batch, Given, Replicates
from dspur.kernels.layout import Layout
from dspur.kernels.scan import Profiler, Scanner, Top, merge, stack

_FAN = 8  # results that one task of the tree merges


@dataclass(frozen=True)
class Scan:
    """Families of the replicates in `node`, each of which keeps its `keep` best columns."""

    node: Delayed
    layout: Layout
    family_size: int
    families: range
    keep: int
    profile: bool = False
    depth: int = 1  # vectors to a family

    @classmethod
    def of(
        cls, replicates: Replicates, families: range, keep: int, profile: bool = False
    ) -> "Scan":
        node = share(replicates)
        return cls(node, replicates.layout, replicates.family_size, families, keep, profile)

    @property
    def bytes(self) -> int:
        """What a task holds for it."""
        each = 4 * self.layout.n * self.depth + self.family_size * (16 * self.keep + 24)
        return len(self.families) * each

    @property
    def seconds(self) -> float:
        """Roughly what one column costs."""
        each = self.layout.n * self.depth * 2e-11 + self.family_size * 2.5e-10
        return len(self.families) * each


Bundle = dict[int, Scan]  # some families of the scans at those indices


def scan(shards: Shards, requests: Sequence[Request], label: str) -> list[Top]:
    """The columns that correlate best with each replicate of each request."""

    def compute(wave: list[Part], key: Key) -> list[Arrays]:
        scans = [
            Scan.of(part.request.replicates, part.families, part.request.keep, part.request.profile)
            for part in wave
        ]
        return [vars(top) for top in scan_pass(shards, scans, key, label)]

    task = Key("scan", shards.identity, lasting=True)
    found = in_waves(shards.runner.journal, task, requests, lambda asked: asked.keep + 3, compute)
    tops = [stack([Top(**arrays) for arrays in parts]) for parts in found]
    return [
        replace(top, keys=top.keys[: request.count], lengths=top.lengths[: request.count])
        for request, top in zip(requests, tops, strict=True)
    ]


def count_statuses(shards: Shards, layout: Layout) -> Array:
    """How many columns a pass uses, and how many it leaves out for each reason."""
    nothing = Given(layout, np.zeros((1, layout.n)))
    return scan(shards, [Request(nothing)], "Counting features")[0].status_counts


def use_device(runner: Runner, device: str) -> None:
    """Scan there from now on. It is the workers that need a GPU, so one of them is asked."""
    runner.device = device
    if device != "cpu":
        call(runner, _require_device, device)


def scan_pass(shards: Shards, scans: Sequence[Scan], key: Key, label: str) -> list[Top]:
    """Run the scans in one pass over the design, or finish the pass checkpointed under `key`."""
    runner = shards.runner
    names = [field.name for field in fields(Top)]
    tops: list[Top] = []
    done = 0
    if saved := runner.journal.load(key):
        done = int(saved["done"])
        tops = [Top(*(saved[f"{name}{i}"] for name in names)) for i in range(len(scans))]
    bundles, spans = _divide(shards, scans, done)
    batches = [_batches_node(bundle) for bundle in bundles]
    for graph in runner.graphs(label, len(spans), len(bundles)):
        leaves = [
            _leaves(shards, spans[graph], bundle, node)
            for bundle, node in zip(bundles, batches, strict=True)
        ]
        ticks = [leaf for row in leaves for leaf in row]
        results = runner.compute([_tree(row) for row in leaves], ticks)
        parts: list[list[Top]] = [[] for _ in scans]
        for bundle, result in zip(bundles, results, strict=True):
            for index, top in zip(bundle, result, strict=True):
                parts[index].append(top)
        found = list(map(stack, parts))
        tops = _merge(tops, found) if tops else found
        state = {f"{name}{i}": getattr(top, name) for i, top in enumerate(tops) for name in names}
        runner.journal.save(key, done=spans[graph][-1].stop, **state)
    return tops


def _divide(shards: Shards, scans: Sequence[Scan], done: int) -> tuple[list[Bundle], list[Span]]:
    """Bundles of replicates and spans of the columns from `done` on, each pair a task's work."""
    runner = shards.runner
    columns = sum(stop - start for start, stop in shards.windows)
    layouts = {scan.layout.key: scan.layout for scan in scans}.values()
    loading = sum(layout.n * (1e-9 + 5e-11 * layout.basis.shape[1]) for layout in layouts)
    n_tasks = runner.task_count(columns * (loading + sum(scan.seconds for scan in scans)))
    # Every span starts its candidates from nothing, so narrow ones would mostly do that.
    keep = max((scan.keep for scan in scans if not scan.profile), default=0)
    narrowest = max(64 if shards.n > 2**15 else 1024, 32 * keep)
    most_spans = max(1, min(n_tasks, columns // narrowest))
    bundles = _bundles(scans, math.ceil(n_tasks / most_spans), runner.budget // 2)
    n_spans = max(1, min(most_spans, math.ceil(n_tasks / len(bundles))))
    return bundles, shards.spans(columns / n_spans, done)


def _bundles(scans: Sequence[Scan], wanted: int, budget: int) -> list[Bundle]:
    """Deal the scans' families into at least `wanted` bundles, where they can be divided."""
    group_counts = [math.ceil(len(scan.families) / GROUP) for scan in scans]
    count = max(wanted, math.ceil(sum(scan.bytes for scan in scans) / budget))
    bundles: list[Bundle] = [{} for _ in range(min(count, sum(group_counts)))]
    quota = sum(scan.seconds for scan in scans) / len(bundles)
    dealt = 0.0
    for index, (scan, n_groups) in enumerate(zip(scans, group_counts, strict=True)):
        middles = [dealt + (group + 0.5) * scan.seconds / n_groups for group in range(n_groups)]
        places = [min(int(middle / quota), len(bundles) - 1) for middle in middles]
        cuts = [group for group in range(1, n_groups) if places[group] != places[group - 1]]
        for low, high in pairwise([0, *cuts, n_groups]):
            families = scan.families[low * GROUP : high * GROUP]
            bundles[places[low]][index] = replace(scan, families=families)
        dealt += scan.seconds
    return [bundle for bundle in bundles if bundle]


def _batches_node(bundle: Bundle) -> Delayed:
    families = share([scan.families for scan in bundle.values()])
    return dask.delayed(_batches)(families, *(scan.node for scan in bundle.values()))


def _leaves(shards: Shards, spans: list[Span], bundle: Bundle, batches: Delayed) -> list[Delayed]:
    keeping = share([(scan.keep, scan.profile) for scan in bundle.values()])
    settings = shards.p, shards.runner.device, dspur.__version__
    return [span.task(_scan, batches, keeping, *settings) for span in spans]


def _tree(level: list[Delayed]) -> Delayed:
    while len(level) > 1:
        level = [dask.delayed(_merge)(*level[i : i + _FAN]) for i in range(0, len(level), _FAN)]
    return level[0]


def _kernels(device: str) -> ModuleType:
    return import_module("dspur.kernels.cuda" if device == "cuda" else "dspur.kernels.scan")


def _require_device(device: str) -> None:
    _kernels(device)


def _batches(families: list[range], *replicates: Replicates) -> list[Batch]:
    return [each.batch(part) for each, part in zip(replicates, families, strict=True)]


def _scan(
    blocks: Blocks,
    batches: list[Batch],
    keeping: list[tuple[int, bool]],
    total: int,
    device: str,
    version: str,
) -> list[Top]:
    if version != dspur.__version__:
        raise RunError(f"A worker has dspur {dspur.__version__}, and the client has {version}.")
    scanners = [
        Profiler(batch, keep, total) if profile else Scanner(batch, keep)
        for batch, (keep, profile) in zip(batches, keeping, strict=True)
    ]
    _kernels(device).scan_blocks(blocks, scanners)
    return [scanner.top() for scanner in scanners]


def _merge(*results: list[Top]) -> list[Top]:
    return [merge(tops) for tops in zip(*results, strict=True)]
