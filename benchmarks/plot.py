"""Draw accuracy against latency from the results of birds.py: plot.py BIRDS_JSON PICTURE"""

import json
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

# A pattern for results' names: their legend, colour and marker.
KINDS = {
    "BirdNET": ("BirdNET v2.4 + logistic regression", "black", "*"),
    r"tiny \d, tflite int8": ("birds-tiny, int8, three seeds", "#d1495b", "o"),
    r"teacher \d, .*": ("CallNet (birds-small), three seeds", "#1f7a5c", "o"),
    "b0": ("EfficientNet-B0", "#1f7a5c", "s"),
    "together: .*": ("CallNets and B0 together", "#1f7a5c", "P"),
    "pruned .*": ("CallNet pruned to 50% and 25%", "#2b6cb0", "D"),
    "trained at half width": ("CallNet trained at half width", "#888888", "D"),
    "pruning-paper: .*": ("B0 at the paper's three points, brief", "#2b6cb0", "^"),
    "pruning-birds: ours .*": ("CallNet at 25% and 10%, ours, brief", "#2b6cb0", "o"),
    "pruning-birds: Torch.*": ("the same by Torch-Pruning", "#888888", "o"),
    "pruning-b0: ours .*": ("B0 at 25% and 10%, ours, brief", "#2b6cb0", "s"),
    "pruning-b0: Torch.*": ("the same by Torch-Pruning", "#888888", "s"),
}

if __name__ == "__main__":
    records = json.loads(Path(sys.argv[1]).read_text())
    figure, axes = plt.subplots(figsize=(7.5, 4.6), layout="constrained")
    for pattern, (label, colour, marker) in KINDS.items():
        if points := [(r["ms_per_s"], r["ap"]) for name, r in records.items() if re.fullmatch(pattern, name)]:
            axes.scatter(*zip(*points, strict=True), 50, colour, marker=marker, label=label)
    axes.set(
        xscale="log", xlabel="milliseconds for a second of sound, one thread", ylabel="macro AP, 200 test recordings"
    )
    axes.set_xticks(ticks := [0.25, 0.5, 1, 2, 4, 8, 16], map(str, ticks))
    axes.minorticks_off()
    axes.grid(alpha=0.25, which="both")
    axes.legend(loc="lower right", fontsize=9)
    figure.savefig(sys.argv[2], dpi=110)
