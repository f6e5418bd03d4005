"""Replicates in waves: as many as fit in memory share a pass, and none is done twice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dspur.engine.journal import Arrays, Journal, Key
from dspur.kernels.families import GROUP, Replicates

WAVE_BYTES = 2**29  # fixed, so that any cluster can resume a run


@dataclass(frozen=True)
class Request:
    """The first `families` families of some replicates.

    A scan keeps each one's `keep` best columns and, with `profile`, a summary of all the others.
    """

    replicates: Replicates
    families: int = 1
    keep: int = 1
    profile: bool = False

    @property
    def count(self) -> int:
        return self.families * self.replicates.family_size


@dataclass(frozen=True)
class Part:
    """Some families of the request at `index`."""

    index: int
    request: Request
    families: range

    def key(self, task: Key) -> Key:
        request = self.request
        return task.child(request.replicates, request.keep, request.profile, self.families.start)


def in_waves(
    journal: Journal,
    task: Key,
    requests: Sequence[Request],
    candidates: Callable[[Request], int],
    compute: Callable[[list[Part], Key], list[Arrays]],
) -> list[list[Arrays]]:
    """For each request, what `compute` gives for its parts, or gave in an earlier run.

    A replicate holds `candidates(request)` columns in memory. `compute` gets a wave, and a key for
    its own checkpoints. An earlier run may have left more families than are asked for.
    """
    found: list[list[Arrays]] = [[] for _ in requests]
    missing = []
    for index, request in enumerate(requests):
        part = Part(index, request, range(request.families))
        while part.families and (saved := journal.load(part.key(task))):
            part = Part(index, request, range(int(saved.pop("stop")), request.families))
            found[index].append(saved)
        missing.append(part)
    for wave in _waves(missing, candidates):
        stops = [part.families.stop for part in wave]
        keys = [part.key(task) for part in wave]
        progress = Key("wave", (*keys, stops))
        results = compute(wave, progress)
        journal.discard(progress)
        for part, key, arrays in zip(wave, keys, results, strict=True):
            found[part.index].append(arrays)
            journal.save(key, stop=np.array(part.families.stop), **arrays)
    return found


def _waves(parts: list[Part], candidates: Callable[[Request], int]) -> Iterator[list[Part]]:
    wave: list[Part] = []
    room = WAVE_BYTES
    for part in parts:
        replicates, families = part.request.replicates, part.families
        while families:
            each = 4 * replicates.layout.n + 16 * candidates(part.request) * replicates.family_size
            taken = families[: max(1, room // each // GROUP) * GROUP]
            wave.append(Part(part.index, part.request, taken))
            families = families[len(taken) :]
            room -= len(taken) * each
            if room < GROUP * each:
                yield wave
                wave = []
                room = WAVE_BYTES
    if wave:
        yield wave
