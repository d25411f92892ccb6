"""A first look at modalprob: a small table, and then four million pairs of words.

Run it with ``python tutorials/quickstart.py``. It saves ``quickstart.png`` in the current folder.
"""

from pathlib import Path

import matplotlib.pyplot as plt

import modalprob as mp

print("Eye and hair colour in Caithness\n")
colours = mp.decompose(mp.datasets.caith())
print(colours, end="\n\n")
print("The first feature of eye colour runs from light to dark:")
print(colours.f.sel(mode=1).to_series().round(2).to_string(), end="\n\n")

print("Jane Austen's words, and the words within three of them")
print("(the first run compiles the kernels, which takes a few seconds)\n")
pairs = mp.datasets.austen_pairs(window=3)
# Most words are rare. Without regularize, the top modes would describe a handful of them.
words = mp.decompose(pairs.word, pairs.context, n_modes=64, regularize=1, min_count=60)
print(words, end="\n\n")
for word in ["elinor", "sister", "monday", "happy", "pounds"]:
    neighbours = words.nearest(x=word, n=6, metric="cosine")
    print(f"{word:>8}: {', '.join(neighbours.word.values)}")

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5), layout="constrained")
left.set_title("Caithness", loc="left")
right.set_title("Austen", loc="left")
colours.plot.biplot(ax=left)
words.plot.biplot(ax=right)
picture = Path("quickstart.png").resolve()
figure.savefig(picture, dpi=110)
print(f"\nSaved {picture}")
