"""Several roots, each in a layout of its own, make one data set."""

import json

import numpy as np
import pytest
from makers import make_boxes, read_data, recordings, scene, settings_for, tone, write_features, write_sound

from fieldzoo import FieldzooError


def test_class_folders_timed_labels_and_a_manifest(cli, tmp_path):
    for number in range(8):
        write_sound(
            tmp_path / f"folders (1)/{'val' if number < 2 else 'train'}/owl/{number}.wav", tone(1000, seed=number)
        )
        write_sound(tmp_path / f"timed/{number}.wav", tone(2000, seed=10 + number))
        (tmp_path / f"timed/{number}.txt").write_text("0.1\t0.5\twren\n")
        write_sound(tmp_path / f"listed/{number}.wav", tone(3000, seed=20 + number))
    (tmp_path / "listed/all.csv").write_text("path,label\n" + "".join(f"{number}.wav,tit\n" for number in range(8)))
    (tmp_path / "timed/notes.docx").write_text("?")
    roots = [tmp_path / "folders (1)", tmp_path / "timed", tmp_path / "listed/all.csv"]
    data = read_data(roots)
    data.split()
    assert data.info.labels == ["owl", "tit", "wren"] and len(data.items) == 24
    assert {label for item in data.validation for label in item.labels} == {"owl", "tit", "wren"}
    assert data.files == {"used": 25, "neither sound nor labels that are in use": 1}
    assert "25 of 26 files" in cli("inspect", f"data.root=[{', '.join(map(str, roots))}]").out


def test_a_new_roots_validation_part_joins_what_the_model_held_out_before(tmp_path):
    names = [f"old/{label}/{number}.wav" for label in "ab" for number in range(4)]
    recordings(tmp_path, [*names, "new/train/a/0.wav", "new/train/b/0.wav", "new/val/a/0.wav", "new/val/b/0.wav"])
    data = read_data([tmp_path / "old", tmp_path / "new"], val_fraction=0)
    earlier = next(item for item in data.items if item.path == tmp_path / names[0])
    data.info.split = {"train": [], "validation": [earlier.digest]}
    data.split()
    assert {item.path for item in data.validation} == {earlier.path, *tmp_path.glob("new/val/*/*")}


def test_a_copy_in_another_root_stays_on_one_side(tmp_path):
    for number in range(10):
        for folder in ("a", "b"):
            write_sound(tmp_path / f"{folder}/{'xy'[number % 2]}/{folder}{number}.wav", tone(1000, seed=number))
    data = read_data([tmp_path / "a", tmp_path / "b"], val_fraction=0.4)
    data.split()
    sides = [{item.path.name[1:] for item in side} for side in (data.training, data.validation)]
    assert sides[1] and sides[0].isdisjoint(sides[1])


def test_yolo_beside_coco(tmp_path):
    make_boxes(tmp_path / "yolo", count=6)
    (tmp_path / "coco").mkdir()
    scene(99)[0].save(tmp_path / "coco/a.png")
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": 96, "height": 64}],
        "categories": [{"id": 7, "name": "boar"}, {"id": 9, "name": "sow"}],
        "annotations": [{"id": kind, "image_id": 1, "category_id": kind, "bbox": [kind, 2, 10, 20]} for kind in (7, 9)],
    }
    (tmp_path / "coco/labels.json").write_text(json.dumps(coco))
    data = read_data([tmp_path / "yolo", tmp_path / "coco"], "pig_detection")
    assert data.info.labels == ["sow", "piglet", "boar"]
    assert data.truth(data.items[-1]).tolist() == [[2, 7, 2, 17, 22], [0, 9, 2, 19, 22]]


def test_tables_are_joined_by_the_names_of_their_columns(tmp_path):
    write_features(tmp_path / "a.csv", rows=10)
    (tmp_path / "b.csv").write_text("F1;label;F0\n0,5;c;7,25\n")
    data = read_data([tmp_path / "a.csv", tmp_path / "b.csv"], "feature_table", features="F0:F1")
    ((_, row, targets),) = data.examples(data.items[-1:])
    assert np.r_[row, targets].tolist() == [7.25, 0.5, 0, 0, 1]


def test_a_root_within_another_is_refused(tmp_path):
    write_sound(tmp_path / "owl/a.wav", tone(1000))
    with pytest.raises(FieldzooError, match="read twice"):
        read_data([tmp_path / "owl", tmp_path])


def test_a_list_is_typed_without_quotes(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    assert settings_for("data.root=[~/a b,2024_05,Grünfink (2)]").data.roots == [
        "/home/me/a b",
        "2024_05",
        "Grünfink (2)",
    ]
