"""Draw accuracy against latency from the results of birds.py: plot.py BIRDS_JSON PICTURE"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

PANELS = {"home_ap": "At home: macro AP", "new_top_1": "At new sites: top-1 (BirdNET has probably heard them)"}

if __name__ == "__main__":
    records = json.loads(Path(sys.argv[1]).read_text())
    figure, panels = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
    for axes, (key, title) in zip(panels, PANELS.items(), strict=True):
        for number, (name, record) in enumerate(records.items()):
            if key in record:
                marker = "*" if name.startswith("BirdNET,") else "o" if name.startswith("birds-") else "s"
                axes.scatter(record["ms_per_s"], record[key], 70, f"C{number}", marker=marker, label=name)
        axes.set(title=title, xscale="log", xlabel="milliseconds for a second of sound, one thread", ylim=(0.55, 1))
        axes.set_xticks(ticks := [0.25, 0.5, 1, 2, 4, 8, 16], map(str, ticks))
        axes.minorticks_off()
        axes.grid(alpha=0.25)
    panels[1].legend(loc="lower right", fontsize=9)
    figure.savefig(sys.argv[2], dpi=100)
