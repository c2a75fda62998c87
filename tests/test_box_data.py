"""Every detection layout gives the same boxes."""

import json

import numpy as np
import pytest
from makers import read_data, scene
from PIL import Image

from fieldzoo import FieldzooError
from fieldzoo.runtime import images

CORNERS = [24, 16, 72, 48]


def yolo(root, line="1 0.5 0.5 0.5 0.5"):
    (root / "images").mkdir(exist_ok=True)
    (root / "labels").mkdir(exist_ok=True)
    scene(0)[0].save(root / "images/a.png")
    (root / "labels/a.txt").write_bytes(f"\ufeff{line}\r\n\r\n".encode())
    (root / "data.yaml").write_text(f"names: [sow, 'no']\ndownload: touch {root}/ran\n")


def darknet(root):
    scene(0)[0].save(root / "a.PNG")
    (root / "a.txt").write_text("1 0.5 0.5 0.5 0.5")
    (root / "obj.names").write_text("sow\nno\n")
    (root / "obj.data").write_text("classes = 2\nnames = data/obj.names\n")


def coco(root):
    scene(0)[0].save(root / "a.png")
    content = {
        "images": [{"id": 7, "file_name": "C:\\pens\\a.png", "width": 96, "height": 64}],
        "categories": [{"id": 3, "name": "sow"}, {"id": 90, "name": "no"}],
        "annotations": [{"image_id": 7, "category_id": 90, "bbox": [24, 16, 48, 32]}],
    }
    (root / "instances.json").write_text(json.dumps(content))


def voc(root):
    scene(0)[0].save(root / "a.png")
    edges = "<xmin>25</xmin><ymin>17.0</ymin><xmax>72</xmax><ymax>48</ymax>"
    (root / "a.xml").write_text(f"<annotation><object><name>no</name><bndbox>{edges}</bndbox></object></annotation>")


@pytest.mark.parametrize("layout", [yolo, darknet, coco, voc])
def test_layouts_agree(tmp_path, layout):
    layout(tmp_path)
    data = read_data(tmp_path, "pig_detection")
    assert data.info.labels == ["no"]
    assert data.truth(data.items[0]).tolist() == [[0, *CORNERS]]
    assert not (tmp_path / "ran").exists()


def test_a_box_just_outside_is_clipped_and_counted(tmp_path):
    yolo(tmp_path, "0 0.78 0.5 0.5 0.5")
    data = read_data(tmp_path, "pig_detection")
    assert data.truth(data.items[0])[0, 3] == 96
    assert "1 boxes reach outside" in data.notes[0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [("0 48 32 20 20", r"a\.txt, line 1.*pixels"), ("2 0.5 0.5 0.1 0.1", r"a\.txt, line 1.*class 2"), ("", "no boxes")],
)
def test_bad_labels_are_refused(tmp_path, line, cause):
    yolo(tmp_path, line)
    with pytest.raises(FieldzooError, match=cause):
        read_data(tmp_path, "pig_detection")


def test_an_image_past_the_limit_is_refused(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    with pytest.raises(FieldzooError, match="limit"):
        images.read_image(tmp_path / "huge.png")


def test_frames_of_a_video_stay_together(boxes):
    data = read_data(boxes, "pig_detection")
    data.split()
    videos = [{item.path.name[:6] for item in side} for side in (data.training, data.validation)]
    assert all(videos) and not videos[0] & videos[1]


def test_a_single_video_gives_its_end_to_validation(tmp_path):
    (tmp_path / "classes.txt").write_text("pig")
    for number in range(24):
        scene(number)[0].save(tmp_path / f"frame{number}.png")
        (tmp_path / f"frame{number}.txt").write_text("0 0.5 0.5 0.5 0.5")
    data = read_data(tmp_path, "pig_detection")
    data.split()
    assert sorted(item.path.stem for item in data.validation) == [f"frame{number}" for number in range(20, 24)]


def test_augmented_boxes_stay_on_their_animals(boxes):
    data = read_data(boxes, "pig_detection", top_view=True, rotation_degrees=15, colour=0)
    data.split()
    pictures, targets = data.draw(np.random.default_rng(0))
    assert len(targets) > len(pictures)
    for index, kind, x1, y1, x2, y2 in targets.round().long().tolist():
        assert pictures[index, 2 * kind, y1:y2, x1:x2].mean() > 0.8  # the red plane for sows, the blue for piglets
