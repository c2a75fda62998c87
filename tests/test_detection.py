import av
import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from makers import metrics_of, rows_of, scene
from PIL import Image
from torch import nn
from torchvision.ops import batched_nms

import fieldzoo
from fieldzoo.runtime.boxes import SUPPRESSION_IOU, iou, suppress, voted
from fieldzoo.runtime.images import Letterbox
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


@given(st.integers(0, 1000))
def test_suppression_matches_torchvision(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 50, (40, 2))
    boxes, scores = (
        np.float32(np.hstack([corners, corners + rng.uniform(20, 40, (40, 2))])),
        rng.random((40, 2), np.float32),
    )
    rows, classes = np.nonzero(scores >= 0.3)
    kept = batched_nms(*map(torch.tensor, (boxes[rows], scores[rows, classes], classes)), SUPPRESSION_IOU)
    assert suppress(boxes, scores, [0.3])[:, 2:].tolist() == boxes[rows][kept].tolist()


def test_overlapping_candidates_of_its_class_vote_on_a_box_at_any_threshold():
    boxes = np.float32([[0, 0, 20, 20], [2, 0, 22, 20], [0, 2, 20, 22], [15, 0, 35, 20], [50, 50, 60, 60]])
    scores = np.float32([[0.8, 0], [0.4, 0], [0, 0.1], [0.1, 0], [0.001, 0]])
    strict, lax = (voted(suppress(boxes, scores, [lowest]), boxes, scores) for lowest in (0.5, 1e-4))
    assert strict[0] == pytest.approx([0.4, 0, 20.4, 20]) and lax[0] == pytest.approx(strict[0])
    assert lax[1:] == pytest.approx(boxes[2:])


@given(st.integers(1, 5000), st.integers(1, 5000))
def test_letterboxing_can_be_undone(width, height):
    letterbox, box = Letterbox((width, height), 96), np.array([[0.1, 0.2, 0.7, 1.0]]) * ([width, height] * 2)
    assert letterbox.to_original(letterbox.to_square(box)) == pytest.approx(box)


def test_a_detector_learns_and_survives_compression(detector):
    metrics = metrics_of(detector)
    assert metrics["validation"]["ap50"] > 0.8 and metrics["macs"] <= 0.7 * metrics["before"]["macs"]
    assert "darknet53" in metrics["architecture"] and list(metrics["validation"]["classes"]) == ["sow", "piglet"]


def test_boxes_land_on_the_animal_from_checkpoint_and_exports(cli, detector, tmp_path):
    image, corners = scene(1001)
    image = image.resize((480, 320), Image.Resampling.NEAREST)
    (exif := Image.Exif())[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg", exif=exif, quality=95)
    image.convert("RGBA").save(tmp_path / "clear.png")
    image.convert("L").save(tmp_path / "grey.png")
    cli("export", f"checkpoint={detector}", f"output={tmp_path}/a.tflite")
    source, *exports = map(fieldzoo.load, (detector, detector / "model.onnx", tmp_path / "a.tflite"))
    for name in ("turned.jpg", "clear.png", "grey.png"):
        found = np.array([record[4:8] for record in source.predict(tmp_path / name, threshold=0.2)]).reshape(-1, 4)
        assert name == "grey.png" or (iou(found, 5 * np.array(corners)).max(axis=0) > 0.5).all()
        for export in exports:
            again = np.array([record[4:8] for record in export.predict(tmp_path / name, threshold=0.2)]).reshape(-1, 4)
            assert again == pytest.approx(found, abs=1)


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_an_int8_detector_keeps_its_boxes(cli, detector, boxes, tmp_path, format):
    path = tmp_path / f"a.{format}"
    cli("export", f"checkpoint={detector}", f"data.root={boxes}", "precision=int8", "max_drop=0.2", f"output={path}")
    image, corners = scene(1001)
    found = np.array([record[4:8] for record in fieldzoo.load(path).predict(np.asarray(image), threshold=0.2)])
    assert (iou(found, np.array(corners)).max(axis=0) > 0.5).all()


def test_video_gives_a_count_for_every_sampled_frame(cli, detector, tmp_path):
    with av.open(str(video := tmp_path / "pen.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 10, width=96, height=64, pix_fmt="bgr0")
        empty = Image.fromarray(np.random.default_rng(0).integers(90, 130, (64, 96, 3), np.uint8))
        for number in range(40):
            container.mux(stream.encode(av.VideoFrame.from_image(scene(3)[0] if number < 15 else empty)))
        container.mux(stream.encode(None))
    options = ["every_s=1", "interval_s=2", f"pictures={tmp_path}/drawn"]
    cli("predict", f"checkpoint={detector}/model.onnx", f"input={video}", f"output={tmp_path}/out.csv", *options)
    counts = [(int(row["frame"]), int(row["visible_count"])) for row in rows_of(tmp_path / "out.counts.csv")]
    assert counts == [(0, 2), (10, 2), (20, 0), (30, 0)]
    assert [row["max_visible_count"] for row in rows_of(tmp_path / "out.intervals.csv")] == ["2", "0"]
    assert list(rows_of(tmp_path / "out.csv")[0])[:8] == ["file", "frame", "label", "score", "x1", "y1", "x2", "y2"]
    assert len(list((tmp_path / "drawn").glob("pen_*.jpg"))) == 4
    cli("frames", f"input={video}", "every_s=2", f"output={tmp_path}/frames")
    assert sorted(path.name for path in (tmp_path / "frames").iterdir()) == ["pen_000000.jpg", "pen_000020.jpg"]
    (tmp_path / "pen.webm").write_bytes(video.read_bytes())
    cli("frames", f"input={tmp_path}", "every_s=9", f"output={tmp_path}/both", "overwrite=true")
    assert sorted(path.name for path in (tmp_path / "both").iterdir()) == ["pen.mkv_000000.jpg", "pen.webm_000000.jpg"]


def test_the_mobilenet_backbone_trains_and_prunes(cli, boxes, tmp_path):
    small = [
        "backbone=mobilenetv2",
        "model.pretrained=false",
        "model.image_size=64",
        "model.width=0.5",
        "data.batch_size=4",
    ]
    cli("train", "experiment=pig_detection", *small, "trainer.max_steps=2", f"data.root={boxes}", f"output={tmp_path}")
    model = fieldzoo.load(tmp_path)
    assert model.info.architecture == "mobilenetv2-yolov3"
    assert [output.shape[1:] for output in model(torch.zeros(1, 3, 64, 64))] == [(21, 2, 2), (21, 4, 4), (21, 8, 8)]
