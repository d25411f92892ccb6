"""Text to codes, straight from Arrow's buffers.

Labels go through in batches, in three passes: hash them, find their slots, and compare them with
the labels there. Each pass prefetches for the next. A label is read as one line of 64 bytes, which
is masked to its length, so that no branch depends on that length. Longer labels take several.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .jit import kernel
from .memory import byte_at, hash_of_line, int32_at, int64_at, same_line
from .simd import LINE, prefetch

# The bytes of one entry of a `Chunk`: a small or a large offset, or a view.
VIEW = 16
_LONGEST_INLINE = 12
_BATCH = 256
_FIRST_BITS, _FIRST_WORDS = 12, 1 << 14
# A slot holds the upper half of a hash, and below that the place of its label in the store.
_HALF, _LOWER = np.uint64(32), np.uint64(2**32 - 1)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_DAMAGED = -1


class Chunk(NamedTuple):
    """An Arrow array of text, by the addresses of its buffers, which the caller keeps alive.

    Its `length` labels begin at `offset`. `entries` are its offsets or views, of `width` bytes
    each, and `data` has the start and end of each further buffer. `validity` is 0 without nulls.
    """

    length: int
    offset: int
    width: int
    validity: int
    entries: int
    data: np.ndarray


class Labels(NamedTuple):
    """Distinct labels, as the buffers of a large string array."""

    offsets: np.ndarray
    data: np.ndarray


class Dictionary:
    """Gives labels codes in the order of their first appearance, and −1 to nulls."""

    def __init__(self) -> None:
        self._slots = np.zeros(1 << _FIRST_BITS, np.uint64)
        # Each label is one word with its length and its code, and then its own words.
        self._store = np.zeros(_FIRST_WORDS, np.uint64)
        self._store[0] = _LOWER << _HALF  # where empty slots point: a length that no label has
        self._spare = np.zeros((_BATCH, LINE), np.uint8)
        self._used = np.array([0, 1])  # labels, and words of the store

    def encode(self, chunks: Iterable[Chunk], codes: np.ndarray) -> None:
        """Fill the int32 `codes` of consecutive chunks."""
        for chunk in chunks:
            done = 0
            while done < chunk.length:
                done, n_words = _encode(
                    chunk, done, self._slots, self._store, self._used, codes, self._spare
                )
                if done == _DAMAGED:
                    raise ValueError("An Arrow array of text points outside its own buffers.")
                self._make_room(n_words)
            codes = codes[chunk.length :]

    def labels(self) -> Labels:
        """Return the labels, in the order of their codes."""
        n_labels, n_words = self._used
        offsets, data = np.zeros(n_labels + 1, np.int64), np.empty(8 * n_words, np.uint8)
        _unpack(self._store, self._store.view(np.uint8), offsets, data)
        return Labels(offsets, data[: offsets[-1]])

    def _make_room(self, n_words: int) -> None:
        if 2 * (self._used[0] + _BATCH) > len(self._slots):
            old, self._slots = self._slots, np.zeros(4 * len(self._slots), np.uint64)
            _rehash(old, self._slots)
        if (needed := self._used[1] + n_words) > len(self._store):
            if needed > _LOWER:
                raise ValueError("The distinct labels of a column may take 32 GB at most.")
            old, self._store = self._store, np.zeros(min(4 * needed, int(_LOWER)), np.uint64)
            self._store[: len(old)] = old


@kernel
def _locate(chunk: Chunk, first: int, size: int, spans: np.ndarray) -> bool:
    """Find each label's address, length and readable bytes. A null has the length −1.

    Returns whether they all lie inside their buffers, which is all that guards the reads.
    """
    data, is_inside = chunk.data, True
    entry = chunk.entries + chunk.width * (chunk.offset + first)
    end_of_views = chunk.entries + VIEW * (chunk.offset + chunk.length)
    for i in range(size):
        if chunk.width == VIEW:
            length, buffer = np.int64(int32_at(entry)), np.uint32(int32_at(entry + 8))
            is_inline, known = length <= _LONGEST_INLINE, min(buffer, np.uint32(len(data) - 1))
            outside, stop = data[known, 0] + np.uint32(int32_at(entry + 12)), data[known, 1]
            address = entry + 4 if is_inline else outside
            room = (end_of_views if is_inline else stop) - address
            is_valid = is_inline | (buffer == known)
        else:
            if chunk.width == 4:
                start, stop = np.int64(int32_at(entry)), np.int64(int32_at(entry + 4))
            else:
                start, stop = int64_at(entry), int64_at(entry + 8)
            address, length, is_valid = data[0, 0] + start, stop - start, start >= 0
            room = data[0, 1] - address
        is_valid &= (length >= 0) & (length <= min(room, np.int64(_LOWER) - 1))
        if chunk.validity:
            bit = chunk.offset + first + i
            if not byte_at(chunk.validity + (bit >> 3)) >> (bit & 7) & 1:
                length, room, is_valid = np.int64(-1), np.int64(0), True
        spans[0, i], spans[1, i], spans[2, i] = address, length, room
        is_inside &= is_valid
        entry += chunk.width
    return is_inside


@kernel
def _copy_if_cramped(spans: np.ndarray, size: int, spare: np.ndarray) -> None:
    """Move the labels near the end of a buffer to where a whole line can be read."""
    for i in range(size):
        if spans[2, i] < LINE:
            for byte in range(spans[1, i]):
                spare[i, byte] = byte_at(spans[0, i] + byte)
            spans[0, i] = np.int64(spare.ctypes.data) + LINE * i


@kernel
def _encode(
    chunk: Chunk,
    first: int,
    slots: np.ndarray,
    store: np.ndarray,
    used: np.ndarray,
    codes: np.ndarray,
    spare: np.ndarray,
) -> tuple[int, int]:
    """Go on until the labels or the room run out. Returns how far, and the words still needed."""
    spans = np.empty((3, _BATCH), np.int64)
    tags, found = np.empty(_BATCH, np.uint64), np.empty(_BATCH, np.uint64)
    last_slot, stored = np.uint64(len(slots) - 1), np.int64(store.ctypes.data) + 8
    while first < chunk.length:
        size = min(_BATCH, chunk.length - first)
        if not _locate(chunk, first, size, spans):
            return _DAMAGED, 0
        n_bytes, least_room = 0, LINE
        for i in range(size):
            n_bytes, least_room = n_bytes + spans[1, i], min(least_room, spans[2, i])
        n_words = (n_bytes >> 3) + 3 * size + LINE // 4
        if 2 * (used[0] + size) > len(slots) or used[1] + n_words > len(store):
            return first, n_words
        if least_room < LINE:
            _copy_if_cramped(spans, size, spare)

        for i in range(size):
            address, length = spans[0, i], spans[1, i]
            total = hash_of_line(address, min(length, LINE)) + np.uint64(length)
            if length > LINE:
                total = _with_further_lines(total, address, length)
            tags[i] = _stirred(total) >> _HALF
            prefetch(slots, tags[i] & last_slot)

        for i in range(size):
            slot = tags[i] & last_slot
            while (slots[slot] >> _HALF != tags[i]) & (slots[slot] != 0):
                slot = (slot + np.uint64(1)) & last_slot
            found[i] = slots[slot] & _LOWER
            prefetch(store, found[i])
            prefetch(store, found[i] + np.uint64(LINE // 8))

        n_left = 0
        for i in range(size):
            length, header = spans[1, i], store[found[i]]
            is_same = same_line(spans[0, i], stored + 8 * np.int64(found[i]), min(length, LINE))
            is_same &= (np.int64(header >> _HALF) == length) & (length <= LINE)
            codes[np.uint64(first + i)] = header & _LOWER if length >= 0 else _LOWER
            found[np.uint64(n_left)] = i
            n_left += (not is_same) & (length >= 0)
        _find_or_add(found[:n_left], spans, tags, slots, store, used, codes[first:])
        first += size
    return first, 0


@kernel
def _stirred(value: np.uint64) -> np.uint64:
    return (value ^ (value >> _HALF)) * _GOLDEN_RATIO


@kernel
def _with_further_lines(total: np.uint64, address: int, length: int) -> np.uint64:
    for start in range(LINE, length, LINE):  # the last line ends where the label does
        total = _stirred(total) + hash_of_line(address + min(start, length - LINE), LINE)
    return total


@kernel
def _find_or_add(
    rows: np.ndarray,
    spans: np.ndarray,
    tags: np.ndarray,
    slots: np.ndarray,
    store: np.ndarray,
    used: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Code the labels that are new, longer than a line, or not the first with their hash."""
    last_slot, stored = np.uint64(len(slots) - 1), np.int64(store.ctypes.data) + 8
    as_bytes = store.view(np.uint8)
    for i in rows:
        address, length, slot = spans[0, i], spans[1, i], tags[i] & last_slot
        while slots[slot]:
            place = np.int64(slots[slot] & _LOWER)
            is_same = slots[slot] >> _HALF == tags[i] and np.int64(store[place] >> _HALF) == length
            for start in range(0, length * is_same, LINE):
                at = max(min(start, length - LINE), 0)
                is_same &= same_line(address + at, stored + 8 * place + at, min(length, LINE))
            if is_same:
                break
            slot = (slot + np.uint64(1)) & last_slot
        if not slots[slot]:
            code, place = used[0], used[1]
            slots[slot] = tags[i] << _HALF | np.uint64(place)
            store[place] = np.uint64(length) << _HALF | np.uint64(code)
            for byte in range(length):
                as_bytes[np.uint64(8 * place + 8 + byte)] = byte_at(address + byte)
            used[0], used[1] = code + 1, place + 1 + ((length + 7) >> 3)
        codes[i] = store[slots[slot] & _LOWER] & _LOWER


@kernel
def _rehash(old: np.ndarray, slots: np.ndarray) -> None:
    last_slot = np.uint64(len(slots) - 1)
    for entry in old:
        if entry:
            slot = entry >> _HALF & last_slot
            while slots[slot]:
                slot = (slot + np.uint64(1)) & last_slot
            slots[slot] = entry


@kernel
def _unpack(store: np.ndarray, as_bytes: np.ndarray, offsets: np.ndarray, data: np.ndarray) -> None:
    place = np.int64(1)
    for code in range(len(offsets) - 1):
        length = np.int64(store[place] >> _HALF)
        for byte in range(length):
            data[np.uint64(offsets[code] + byte)] = as_bytes[np.uint64(8 * place + 8 + byte)]
        offsets[code + 1] = offsets[code] + length
        place += 1 + ((length + 7) >> 3)
