"""Plain networks. Each module here has a `build` function, which a model config names as its `kind`."""

import importlib
import pkgutil
from typing import Any

import timm
from torch import nn

from fieldzoo.runtime.errors import FieldzooError, check_choice

SHORT_NAMES = {"mobilenetv2": "mobilenetv2_100.ra_in1k", "efficientnet_b0": "efficientnet_b0.ra_in1k"}


def build_network(settings: dict[str, Any], pretrained: bool) -> nn.Module:
    """`settings` are the `kind`, the numbers of `inputs` (planes or features) and `classes`, and the kind's own."""
    arguments = dict(settings)
    check_choice(
        "model.kind", kind := arguments.pop("kind"), [module.name for module in pkgutil.iter_modules(__path__)]
    )
    return importlib.import_module(f"{__name__}.{kind}").build(pretrained=pretrained, **arguments)


def timm_backbone(name: str, pretrained: bool, **arguments: Any) -> Any:
    name = SHORT_NAMES.get(name, name)
    # A name with a colon would let a model file make timm fetch or read something.
    if ":" in name or not timm.is_model(name):
        raise FieldzooError(f"timm has no backbone named {name}")
    try:
        return timm.create_model(name, pretrained=pretrained, **arguments)
    except Exception as error:  # the hub's errors share no base class
        if not pretrained:
            raise
        raise FieldzooError(
            f"cannot get the pretrained weights of {name} ({str(error).splitlines()[0]}); "
            "model.pretrained=false starts from random ones"
        ) from error
