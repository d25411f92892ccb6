"""Labels to codes: by a lookup table for close integers, and by hashing for any 64-bit values."""

import numpy as np

from .jit import kernel, read_only, unsigned
from .simd import prefetch
from .threads import run, split_evenly, worthwhile

_FIRST_TABLE_BITS = 12
# Past this many distinct keys, hashing goes on only while most records repeat an earlier key.
_MANY_KEYS = 1 << 18
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_LOOKAHEAD = 16
# With this many records for each possible code, unused codes cost less than encoding would.
_RECORDS_PER_CODE = 16


def size_as_codes(values: np.ndarray, threads: int) -> int | None:
    """Return the size of a short alphabet 0, 1, … that holds all these integers, if one does."""
    codes = unsigned(values)  # a negative value becomes a huge one
    parts = split_evenly(len(codes), worthwhile(threads, len(codes)))
    size = int(max(run(lambda part: codes[part.span].max(), parts))) + 1
    return size if size <= min(len(codes) // _RECORDS_PER_CODE, np.iinfo(np.int32).max) else None


def encode_integers(values: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return int32 codes and the sorted distinct values of a non-empty integer array.

    Returns None if the values lie so far apart that a hash table is the better tool.
    """
    values = read_only(values)
    parts = split_evenly(len(values), worthwhile(threads, len(values)))
    lows, highs = zip(*run(lambda part: _extremes(values[part.span]), parts), strict=True)
    span = max(highs) - min(lows) + 1
    if span > min(2 * len(values), np.iinfo(np.int32).max):
        return None
    low = values.dtype.type(min(lows))

    seen = np.zeros(span, np.bool_)
    run(lambda part: _mark(values[part.span], low, seen), parts)
    present = np.flatnonzero(seen)
    lookup = np.empty(span, np.int32)
    lookup[present] = np.arange(len(present), dtype=np.int32)

    labels = present.astype(values.dtype) + low  # a narrow type wraps round and back
    return look_up(values, low, lookup, threads), labels


def look_up(values: np.ndarray, low: np.integer, lookup: np.ndarray, threads: int) -> np.ndarray:
    """Return ``lookup[values - low]``."""
    values, codes = read_only(values), np.empty(len(values), np.int32)
    run(
        lambda part: _look_up(values[part.span], low, lookup, codes[part.span]),
        split_evenly(len(values), worthwhile(threads, len(values))),
    )
    return codes


def recode(codes: np.ndarray, lookup: np.ndarray) -> None:
    """Replace int32 codes by ``lookup[codes]``, in which −1 is the last entry."""
    _look_up(read_only(codes), np.int32(-1), np.roll(lookup, 1), codes)


def deduplicate(values: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return int32 codes and a short array with ``short[codes] == values``, for 8-byte values.

    Only the bits are compared, which for Python objects are their addresses, so `short` may still
    hold equal values. Returns None if too few values repeat for this to pay.
    """
    keys = np.frombuffer(read_only(values), np.uint64)
    codes = np.empty(len(keys), np.int32)
    parts = split_evenly(len(keys), worthwhile(threads, len(keys)))
    found = run(lambda part: _hash(keys[part.span], codes[part.span]), parts)
    short, n_before = [], 0
    for part, firsts in zip(parts, found, strict=True):
        if firsts is None:
            return None
        short.append(values[part.start + firsts])
        codes[part.span] += n_before
        n_before += len(firsts)
    return codes, np.concatenate(short)


def _hash(keys: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
    """Code the keys in order of appearance, and return where each first appears."""
    done, bits, firsts = 0, _FIRST_TABLE_BITS, np.empty(0, np.int64)
    while done < len(keys):
        if len(firsts) > max(_MANY_KEYS, done // 2):
            return None
        slots = np.zeros((1 << bits, 2), np.uint64)  # a key, and its code plus one
        known, firsts = read_only(keys[firsts]), np.resize(firsts, len(slots) // 2)
        _, n_keys = _insert(known, 0, np.empty(len(known), np.int32), slots, bits, firsts.copy(), 0)
        done, n_keys = _insert(keys, done, codes, slots, bits, firsts, n_keys)
        firsts, bits = firsts[:n_keys], bits + 2
    return firsts


@kernel
def _insert(
    keys: np.ndarray,
    start: int,
    codes: np.ndarray,
    slots: np.ndarray,
    bits: int,
    firsts: np.ndarray,
    n_keys: int,
) -> tuple[int, int]:
    """Probe linearly until the keys or the room in `firsts` run out. Returns how far it got."""
    shift, mask = np.uint64(64 - bits), np.uint64(len(slots) - 1)
    flat = slots.reshape(-1)
    for i in range(start, len(keys)):
        ahead = keys[min(i + _LOOKAHEAD, len(keys) - 1)]
        prefetch(flat, np.uint64(2) * _home(ahead, shift))
        slot = _home(keys[i], shift)
        while slots[slot, 1] and slots[slot, 0] != keys[i]:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot, 1]:
            if n_keys == len(firsts):
                return i, n_keys
            firsts[n_keys] = i
            n_keys += 1
            slots[slot, 0], slots[slot, 1] = keys[i], n_keys
        codes[i] = slots[slot, 1] - np.uint64(1)
    return len(keys), n_keys


@kernel
def _home(key: np.uint64, shift: np.uint64) -> np.uint64:
    mixed = key * _GOLDEN_RATIO  # twice, since evenly spaced keys can cluster under one product
    return ((mixed ^ (mixed >> np.uint64(32))) * _GOLDEN_RATIO) >> shift


@kernel
def _extremes(values: np.ndarray) -> tuple[int, int]:
    low = high = values[0]
    for i in range(len(values)):
        low = min(low, values[i])
        high = max(high, values[i])
    return low, high


@kernel
def _mark(values: np.ndarray, low: int, seen: np.ndarray) -> None:
    for i in range(len(values)):
        offset = np.uint64(values[i] - low)
        if not seen[offset]:  # threads share `seen`: needless writes would bounce its cache lines
            seen[offset] = True


@kernel
def _look_up(values: np.ndarray, low: int, lookup: np.ndarray, codes: np.ndarray) -> None:
    for i in range(len(values)):
        codes[i] = lookup[np.uint64(values[i] - low)]
