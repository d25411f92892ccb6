"""Turn users' labels into text that is short enough for a figure."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

MISSING = "missing"
LONGEST = 30

# A word ends after a space or an underscore, or after a mark that joins it to a letter.
_WORD_ENDS = re.compile(r"(?<=[ _])|(?<=[-/.:])(?=[^\W\d])")


def in_full(label: Any) -> str:
    """Write a label on one line. A gap is "missing", and a whole float looks like an integer."""
    if isinstance(label, tuple):
        return ", ".join(map(in_full, label))
    if pd.isna(label) is True:
        return MISSING
    if isinstance(label, float | np.floating):
        return f"{label:.0f}" if 1e5 <= abs(float(label)) < 1e16 else f"{label + 0.0:.6g}"
    if isinstance(label, datetime | np.datetime64 | pd.Timedelta):
        return str(label).removesuffix(" 00:00:00")
    return " ".join(str(label).split())


def short(label: Any, longest: int = LONGEST) -> str:
    """Write a label on one line. A long one is cut at its end, between words where possible."""
    return _wrap(in_full(label), longest, 1)


def short_names(labels: Iterable[Any], longest: int = LONGEST, n_lines: int = 1) -> list[str]:
    """Write each label on at most `n_lines` lines, so that labels that differ still look different.

    Labels that would look alike when cut lose the start that they share, and keep what follows.
    Any that still look alike may be twice as long, and are numbered as a last resort.
    """
    texts = _distinct_texts(list(labels))
    distinct = list(dict.fromkeys(texts))
    names = dict(zip(distinct, _shorten(distinct, longest, n_lines), strict=True))
    counts = Counter(names.values())
    alike = [text for text, name in names.items() if counts[name] > 1]
    names.update(zip(alike, _shorten(alike, 2 * longest, n_lines), strict=True))
    seen = Counter[str]()
    for text, name in names.items():
        seen[name] += 1
        names[text] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return [names[text] for text in texts]


def rounded(values: np.ndarray) -> np.ndarray:
    """Round fractions to three significant digits, or to as many as they need to differ."""
    for digits in range(3, 16):
        near = np.array([v if v % 1 == 0 else float(f"{v:.{digits}g}") for v in values])
        if len(set(near)) == len(values):
            return near
    return values


def fits(label: Any, longest: int, n_lines: int) -> bool:
    """Say whether a label can be wrapped with nothing cut, and no word broken."""
    lines = _fill(_WORD_ENDS.split(in_full(label)), longest)
    return len(lines) <= n_lines and all(len(line.rstrip()) <= longest for line in lines)


def _distinct_texts(labels: list[Any]) -> list[str]:
    """Write labels in full, and spell out the floats and gaps that would look like other labels."""
    texts = list(map(in_full, labels))
    spellings = defaultdict(set)
    for label, text in zip(labels, texts, strict=True):
        spellings[text].add(None if pd.isna(label) is True else str(label))

    def spelled_out(label: Any, text: str) -> str:
        if pd.isna(label) is True:
            return f"({MISSING})"
        is_rounded = isinstance(label, float | np.floating) and float(text) != label
        return str(label) if is_rounded else text

    pairs = zip(labels, texts, strict=True)
    return [spelled_out(*pair) if len(spellings[pair[1]]) > 1 else pair[1] for pair in pairs]


def _shorten(texts: list[str], longest: int, n_lines: int) -> list[str]:
    """Shorten distinct texts."""
    names = {text: _wrap(text, longest, n_lines) for text in texts}
    lookalikes = defaultdict(list)
    for text, name in names.items():
        lookalikes[name].append(text)
    for group in lookalikes.values():
        if len(group) > 1 and (start := _shared_start(group, longest)) > 1:
            ends = _shorten([f"…{text[start:]}" for text in group], longest, n_lines)
            names.update(zip(group, ends, strict=True))
    return list(names.values())


def _shared_start(texts: list[str], longest: int) -> int:
    """Return how many characters to drop from the start of texts, to show where they differ."""
    first, last = min(texts), max(texts)
    n_shared = next((i for i, a in enumerate(first) if last[i : i + 1] != a), len(first))
    starts = [end.start() for end in _WORD_ENDS.finditer(first[: n_shared + 1])]
    starts = [start for start in starts if n_shared - longest // 2 <= start <= n_shared]
    return starts[0] if starts else max(n_shared - longest // 2, 0)


def _wrap(text: str, longest: int, n_lines: int) -> str:
    if len(text) <= longest:
        return text
    words = _WORD_ENDS.split(text)
    lines = _fill(words, longest)
    is_too_long = [len(line.rstrip()) > longest for line in lines[:n_lines]]
    if len(lines) <= n_lines and not any(is_too_long):
        # Lines of about equal length take less room than a full line and a stub.
        widths = range(max(len(word.rstrip()) for word in words), longest + 1)
        even = next(own for width in widths if len(own := _fill(words, width)) <= len(lines))
        return "\n".join(line.rstrip() for line in even)
    last = is_too_long.index(True) if any(is_too_long) else n_lines - 1
    rest = "".join(lines[last:])
    cut = _fill(_WORD_ENDS.split(rest), longest - 1)[0].rstrip(" _-/.:,;")
    if not longest // 3 <= len(cut) < longest:  # a long word has to be broken
        cut = rest[: longest - 1].rstrip()
    return "\n".join([*(line.rstrip() for line in lines[:last]), f"{cut}…"])


def _fill(words: list[str], width: int) -> list[str]:
    """Put as many words on each line as fit. A longer word gets a line of its own."""
    lines = [words[0]]
    for word in filter(None, words[1:]):
        if len((lines[-1] + word).rstrip()) <= width:
            lines[-1] += word
        else:
            lines.append(word)
    return lines
