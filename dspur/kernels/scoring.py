"""The scan's inner loops: score tiles against replicates, and keep each replicate's best few.

A candidate is one int64, the bits of its float32 score above its inverted column position, so
that integer order is score order with ties going to the lower column. Zero is no candidate.
"""

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.families import GROUP
from dspur.kernels.registers import (
    accumulators,
    butterfly2,
    butterfly4,
    butterfly8,
    butterfly16,
    butterfly16_exceeds,
    products_8x2,
)
from dspur.kernels.simd import (
    LANES,
    above,
    broadcast,
    fma,
    helper,
    kernel,
    load,
    lowest_bit,
    magnitude,
    prefetch,
    splat,
    store,
)

LAST_COLUMN = 2**32 - 1
_CACHED = 2**18  # numbers that fit in the second-level cache


@helper
def _hadamard(rows: Array, start: int, total: int, count: int) -> None:
    """Transform `total` vectors in place, in runs of `count`, three or four stages to a sweep."""
    stop, step = start + total * LANES, LANES
    while count > 1:
        radix = 16 if count & (16 | 128 | 256 | 1024) else 8
        radix = 4 if count == 32 else min(radix, count)
        low = start
        while low < stop:
            for at in range(low, low + step, LANES):
                if radix == 16:
                    butterfly16(rows, at, step)
                elif radix == 8:
                    butterfly8(rows, at, step)
                elif radix == 4:
                    butterfly4(rows, at, step)
                else:
                    butterfly2(rows, at, step)
            low += radix * step
        step *= radix
        count >>= lowest_bit(radix)


@kernel
def transform_tiles(tiles: Array, width: int, widths: Array) -> None:
    """The Walsh–Hadamard transform of each block of rows, in place."""
    for t in range((width + LANES - 1) // LANES):
        row = t * tiles.shape[1]
        for count in widths:
            _hadamard(tiles, row * LANES, count, count)
            row += count


@helper
def _prune(keys: Array, replicate: int, count: int, keep: int) -> int:
    """Move a replicate's `keep` largest keys to the front; returns the smallest of them."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) >> 1
        pivot = keys[replicate, middle]
        keys[replicate, middle] = keys[replicate, high]
        split = low
        for i in range(low, high):  # without a branch, which would be a coin toss
            key = keys[replicate, np.uint64(i)]
            keys[replicate, np.uint64(i)] = keys[replicate, np.uint64(split)]
            keys[replicate, np.uint64(split)] = key
            split += key > pivot
        keys[replicate, high] = keys[replicate, split]
        keys[replicate, split] = pivot
        if split >= keep - 1:
            high = split - 1
        if split <= keep - 1:
            low = split + 1
    return keys[replicate, keep - 1]


@helper
def _offer(
    scores: Array, at: int, hits: int, first: int, r: int, keys: Array, filled: Array, floor: Array
) -> None:
    """Add the lanes in `hits` to replicate r's candidates, and raise its floor when they fill."""
    keep = keys.shape[1] // 2
    while hits:
        lane = lowest_bit(hits)
        hits &= hits - 1
        score = np.float32(abs(scores[at + lane]))
        key = np.int64(score.view(np.int32)) << 32 | LAST_COLUMN - (first + lane)
        if keep == 0:
            keys[r, 0], floor[r] = max(key, keys[r, 0]), max(score, floor[r])
            continue
        keys[r, filled[r]] = key
        filled[r] += 1
        if filled[r] == 2 * keep:
            floor[r] = np.int32(_prune(keys, r, 2 * keep, keep) >> 32).view(np.float32)
            filled[r] = keep


@helper
def _bucket_sums(
    tiles: Array,
    t: int,
    members: Array,
    starts: Array,
    shifts: int,
    weights: Array,
    start: int,
    families: int,
    buckets: Array,
) -> None:
    """The weighted bucket sums of tile `t`, for families from number `start`, in one group."""
    n, top, zero = len(members), t * tiles.shape[1] * LANES, splat(np.float32(0))
    apart, many = (shifts + 1) * LANES, accumulators(GROUP) > 4 and families > 4
    for k in range(len(starts) - 1):
        a = b = c = d = e = f = g = h = zero
        place = (k & shifts - 1) * LANES
        if k >= shifts:
            a, b = load(buckets, place), load(buckets, place + apart)
            if families > 2:
                c, d = load(buckets, place + 2 * apart), load(buckets, place + 3 * apart)
            if many:
                e, f = load(buckets, place + 4 * apart), load(buckets, place + 5 * apart)
                g, h = load(buckets, place + 6 * apart), load(buckets, place + 7 * apart)
        for i in range(starts[np.uint64(k)], starts[np.uint64(k + 1)]):
            x = load(tiles, top + members[np.uint64(i)] * LANES)
            at = (start // GROUP * n + i) * GROUP + start % GROUP
            a = fma(x, broadcast(weights, at), a)
            b = fma(x, broadcast(weights, at + 1), b)
            if families > 2:
                c = fma(x, broadcast(weights, at + 2), c)
                d = fma(x, broadcast(weights, at + 3), d)
            if many:
                e = fma(x, broadcast(weights, at + 4), e)
                f = fma(x, broadcast(weights, at + 5), f)
                g = fma(x, broadcast(weights, at + 6), g)
                h = fma(x, broadcast(weights, at + 7), h)
        store(buckets, place, a)
        store(buckets, place + apart, b)
        if families > 2:
            store(buckets, place + 2 * apart, c)
            store(buckets, place + 3 * apart, d)
        if many:
            store(buckets, place + 4 * apart, e)
            store(buckets, place + 5 * apart, f)
            store(buckets, place + 6 * apart, g)
            store(buckets, place + 7 * apart, h)


@kernel
def scan_tiles(
    tiles: Array,
    first: int,
    width: int,
    members: Array,
    starts: Array,
    shifts: int,
    weights: Array,
    buckets: Array,
    keys: Array,
    filled: Array,
    floor: Array,
) -> None:
    apart = (shifts + 1) * LANES  # one vector more keeps families out of each other's cache sets
    # The last four stages run only to look for a candidate, and again if there is one.
    last = 16 if shifts >= 16 else 1
    early = shifts // last
    # Bucket sums read a tile out of order, and stall if it is not in the cache. A panel is there
    # already; of a longer run of tiles, the next is fetched during the transforms.
    height = tiles.shape[1]
    fetched = height if tiles.size > _CACHED >= 4 * height * LANES else 0
    for start in range(0, len(floor) // shifts, accumulators(GROUP)):
        families = min(accumulators(GROUP), len(floor) // shifts - start)
        ahead = -(-fetched // (families * early))
        for t in range((width + LANES - 1) // LANES):
            _bucket_sums(tiles, t, members, starts, shifts, weights, start, families, buckets)
            row = (t + 1) * height
            for family in range(families):
                low = (start + family) * shifts
                if early > 1:
                    _hadamard(buckets, family * apart, shifts, early)
                for k in range(early):
                    for _ in range(ahead):
                        prefetch(tiles, row * LANES)
                        row += 1
                    if last > 1:
                        at = family * apart + k * LANES
                        if not butterfly16_exceeds(buckets, at, early, floor, low + k):
                            continue
                        butterfly16(buckets, at, early * LANES)
                    for step in range(last):
                        member = k + step * early
                        at, r = family * apart + member * LANES, low + member
                        hits = above(magnitude(load(buckets, at)), broadcast(floor, r))
                        if hits:
                            _offer(buckets, at, hits, first + t * LANES, r, keys, filled, floor)


@kernel
def scan_dense(
    tiles: Array,
    first: int,
    width: int,
    vectors: Array,
    sums: Array,
    keys: Array,
    filled: Array,
    floor: Array,
) -> None:
    """Like `scan_tiles`, by the plain product with `vectors`, whose rows come in eights."""
    count, size = (width + LANES - 1) // LANES, tiles.shape[1] * LANES
    for t in range(0, count, 2):
        both = t + 1 < count
        for low in range(0, len(floor), 8):
            products_8x2(
                vectors, low, tiles, (vectors.shape[1], t * size, LANES, size * both), sums
            )
            for r in range(low, min(low + 8, len(floor))):
                for half in range(1 + both):
                    at = (2 * (r - low) + half) * LANES
                    hits = above(magnitude(load(sums, at)), broadcast(floor, r))
                    if hits:
                        _offer(sums, at, hits, first + (t + half) * LANES, r, keys, filled, floor)


@kernel
def keep_best(scores: Array, first: int, keys: Array, filled: Array, floor: Array) -> None:
    """Like `scan_tiles`, for flat scores (tiles × replicates × `LANES`) from elsewhere."""
    count = len(floor)
    for t in range(len(scores) // (count * LANES)):
        for r in range(count):
            at = (t * count + r) * LANES
            hits = above(magnitude(load(scores, at)), broadcast(floor, r))
            if hits:
                _offer(scores, at, hits, first + t * LANES, r, keys, filled, floor)


@kernel
def keep_listed(
    scores: Array, columns: Array, replicates: Array, keys: Array, filled: Array, floor: Array
) -> None:
    """Like `keep_best`, for single scores in the order of their columns."""
    for i in range(len(scores)):
        if scores[i] > floor[replicates[i]]:
            _offer(scores, i, 1, columns[i], replicates[i], keys, filled, floor)


@kernel
def tile_products(tiles: Array, width: int, vector: Array, out: Array) -> None:
    """Each column's product with one vector, whose zeros pad it to a multiple of `LANES`."""
    zero = splat(np.float32(0))
    for t in range((width + LANES - 1) // LANES):
        a = b = c = d = zero
        for i in range(0, len(vector), 4):
            at = (t * tiles.shape[1] + i) * LANES
            a = fma(load(tiles, at), broadcast(vector, i), a)
            b = fma(load(tiles, at + LANES), broadcast(vector, i + 1), b)
            c = fma(load(tiles, at + 2 * LANES), broadcast(vector, i + 2), c)
            d = fma(load(tiles, at + 3 * LANES), broadcast(vector, i + 3), d)
        store(out, t * LANES, a + b + (c + d))
