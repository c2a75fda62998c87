"""Convolutional backbones by name: timm's, and our own."""

from functools import partial
from typing import Any

import timm

from fieldzoo.runtime.errors import FieldzooError, suggestion
from fieldzoo.zoo.networks.callnet import CallNet

OWN: dict[str, Any] = {
    "callnet": CallNet,
    "callnet_medium": partial(CallNet, widths=(16, 32, 64, 128, 512, 512), blocks=(1, 1, 0)),
    "callnet_large": partial(CallNet, widths=(32, 96, 192, 256, 1024, 768), blocks=(1, 2, 2)),
}
SHORT_NAMES = {"mobilenetv2": "mobilenetv2_100.ra_in1k", "efficientnet_b0": "efficientnet_b0.ra_in1k"}


def timm_backbone(name: str, pretrained: bool, **arguments: Any) -> Any:
    name = SHORT_NAMES.get(name, name)
    # A name with a colon would let a model file make timm fetch or read something.
    if ":" in name or not timm.is_model(name):
        raise FieldzooError(f"timm has no backbone named {name}{suggestion(name, [*OWN, *timm.list_models()])}")
    try:
        return timm.create_model(name, pretrained=pretrained, **arguments)
    except Exception as error:  # the hub's errors share no base class
        if not pretrained:
            raise
        raise FieldzooError(
            f"cannot get the pretrained weights of {name} ({str(error).splitlines()[0]}); "
            "model.pretrained=false starts from random ones"
        ) from error


def spectrogram_backbone(name: str, pretrained: bool, planes: int) -> tuple[Any, str]:
    """Return a module with `forward_features` and `num_features`, and the name of its architecture."""
    if name in OWN:
        return OWN[name](planes), name
    body = timm_backbone(name, pretrained, in_chans=planes, num_classes=0)
    return body, body.pretrained_cfg["architecture"]
