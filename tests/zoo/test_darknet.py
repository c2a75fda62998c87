"""Original Darknet weights."""

import cv2
import numpy as np
import pytest
import torch
from torch import nn

import fieldzoo
from fieldzoo.zoo.networks import yolov3


def darknet_files(folder, classes):
    """Write YOLOv3's layer list, and random weights in Darknet's order, without looking at our network."""
    rng, sections, weights, channels = np.random.default_rng(0), [], [], [3]

    def add(kind, outputs, **options):
        sections.append("\n".join([f"[{kind}]", *(f"{key}={value}" for key, value in options.items())]))
        channels.append(outputs)

    def convolution(filters, size, stride=1, last=False, gain=1.0):
        fan_in = channels[-1] * size**2
        weights.append(rng.normal(0, 0.1, filters))
        if not last:
            weights.extend(
                [rng.uniform(0.8, 1.2, filters) * gain, rng.normal(0, 0.1, filters), rng.uniform(0.8, 1.2, filters)]
            )
        weights.append(rng.standard_normal(filters * fan_in, np.float32) * (1.6 / fan_in) ** 0.5)
        kind = {"activation": "linear"} if last else {"batch_normalize": 1, "activation": "leaky"}
        add("convolutional", filters, filters=filters, size=size, stride=stride, pad=1, **kind)

    convolution(32, 3)
    for width, blocks in [(64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)]:
        convolution(width, 3, 2)
        for _ in range(blocks):
            convolution(width // 2, 1)
            convolution(width, 3, gain=0.3)
            add("shortcut", width, **{"from": -3, "activation": "linear"})
    anchors = "10,13,16,30,33,23,30,61,62,45,59,119,116,90,156,198,373,326"
    for width, mask, skip in [(512, "6,7,8", None), (256, "3,4,5", 61), (128, "0,1,2", 36)]:
        if skip:
            add("route", 2 * width, layers=-4)
            convolution(width, 1)
            add("upsample", width, stride=2)
            add("route", 3 * width, layers=f"-1,{skip}")
        for _ in range(3):
            convolution(width, 1)
            convolution(2 * width, 3)
        convolution(3 * (5 + classes), 1, last=True)
        add("yolo", 0, mask=mask, anchors=anchors, classes=classes, num=9, thresh=0)
    (folder / "a.cfg").write_text("\n".join(["[net]\nwidth=96\nheight=96\nchannels=3", *sections]))
    (folder / "a.weights").write_bytes(
        np.int32([0, 2, 0, 0, 0]).tobytes() + np.concatenate(weights, dtype=np.float32).tobytes()
    )
    return folder / "a.cfg", folder / "a.weights"


@torch.no_grad()
def test_darknet_weights_give_what_opencv_gives(tmp_path):
    layers, weights = darknet_files(tmp_path, classes=2)
    network = yolov3.build(3, 2, False, "darknet53").eval()
    assert sum(isinstance(module, nn.Conv2d) for module in network.modules()) == 75
    assert sum(isinstance(module, yolov3.Residual) for module in network.modules()) == 23
    yolov3.load_darknet_weights(network, weights)
    image = torch.rand(1, 3, 96, 96, generator=torch.Generator().manual_seed(0))
    outputs = network(image)
    logits = yolov3.candidates(outputs)[0]
    corners = yolov3.decode_boxes(logits, network.priors(outputs)) / 96
    ours = torch.cat(
        [(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2], logits[:, 4:5].sigmoid()], 1
    )

    reference = cv2.dnn.readNetFromDarknet(str(layers), str(weights))
    reference.setInput(image.numpy())
    theirs = np.concatenate(reference.forward(reference.getUnconnectedOutLayersNames()))
    assert theirs[:, 4].std() > 0.02
    np.testing.assert_allclose(ours, theirs[:, :5], rtol=2e-3, atol=2e-4)
    np.testing.assert_allclose(ours[:, 4:] * logits[:, 5:].sigmoid(), theirs[:, 5:], atol=2e-4)

    weights.write_bytes(weights.read_bytes()[:-4000])
    with pytest.raises(fieldzoo.FieldzooError, match="does not hold"):
        yolov3.load_darknet_weights(network, weights)
