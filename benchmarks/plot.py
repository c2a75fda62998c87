"""Draw accuracy against latency from the results of birds.py: plot.py BIRDS_JSON PICTURE"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

# The start of a result's name: its legend, colour and marker.
KINDS = {
    "BirdNET": ("BirdNET v2.4 + logistic regression", "black", "*"),
    "teacher": ("fieldzoo B0, unpruned", "#1f7a5c", "s"),
    "small,": ("birds-small, float", "#1f7a5c", "o"),
    "tiny": ("birds-tiny, int8", "#d1495b", "o"),
}

if __name__ == "__main__":
    records = json.loads(Path(sys.argv[1]).read_text())
    figure, axes = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
    for start, (label, colour, marker) in KINDS.items():
        hidden = ("onnx",) if start in ("tiny", "small,", "teacher") else ()
        hidden += ("int8",) if start == "small," else ()
        points = [
            r for name, r in records.items() if name.startswith(start) and not any(word in name for word in hidden)
        ]
        if points:
            axes.scatter(
                [r["ms_per_s"] for r in points], [r["ap"] for r in points], 60, colour, marker=marker, label=label
            )
    axes.set(
        xscale="log", xlabel="milliseconds for a second of sound, one thread", ylabel="macro AP, 200 test recordings"
    )
    axes.set_ylim(0.6, 0.85)
    axes.set_xticks(ticks := [0.25, 0.5, 1, 2, 4, 8], map(str, ticks))
    axes.minorticks_off()
    axes.grid(alpha=0.25, which="both")
    axes.legend(loc="lower right", fontsize=9)
    figure.savefig(sys.argv[2], dpi=110)
