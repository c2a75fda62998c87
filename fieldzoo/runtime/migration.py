"""Bring the metadata of an earlier release's file up to date. No other code knows of earlier formats."""

from typing import Any


def _from_1(values: dict[str, Any]) -> None:
    values["graph_mutes_flat_input"] = False
    if not (recipe := values.get("recipe")):  # an export or a custom module has none
        return
    # A length in epochs was stored as -1 steps, and is lost.
    recipe["trainer"] = {"max_steps": steps} if (steps := recipe.pop("steps")) > 0 else {}
    for optimizer in (recipe["optimizer"], recipe["compression"]["optimizer"]):
        optimizer["freeze_bn_fraction"] = optimizer.pop("settle", 0.0)


def migrated(values: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `ModelInfo`."""
    if values.pop("format_version") == 1:
        _from_1(values)
    return values
