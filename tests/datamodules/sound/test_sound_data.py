"""Labels as users save them, and splits that do not leak."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from makers import RAVEN, read_data, recordings

from fieldzoo import FieldzooError
from fieldzoo.datamodules import splits
from fieldzoo.datamodules.items import Item
from fieldzoo.datamodules.sound.audacity import read_audacity
from fieldzoo.datamodules.sound.recording import Event
from fieldzoo.runtime.tables import csv_files as tables


def test_class_folders_hold_no_phantoms_and_lose_nothing(tmp_path):
    recordings(tmp_path, ["owl/a.WAV", "owl/deep/b.wav", "Noise/c.wav", "owl,wren/d.wav", "Tit, Great/e.wav"])
    for junk in (".DS_Store", "owl/._a.wav", "notes.csv", "owl/readme.txt"):
        (tmp_path / junk).write_text("a,b")
    data = read_data(tmp_path)
    assert data.info.labels == ["Tit, Great", "owl", "wren"]
    assert {item.path.stem: item.labels for item in data.items} == {
        **{"a": {"owl"}, "b": {"owl"}, "c": set()},
        **{"d": {"owl", "wren"}, "e": {"Tit, Great"}},
    }
    assert data.info.multilabel and data.info.has_background


def test_labels_that_differ_only_in_case_need_confirming(tmp_path):
    (recordings(tmp_path, ["a.wav", "b.wav"]) / "list.csv").write_text("path,label\na.wav,owl\nb.wav,Owl")
    with pytest.raises(FieldzooError, match="look like one label"):
        read_data(tmp_path, classes=["owl"])
    assert read_data(tmp_path, classes=["owl", "Owl"]).info.labels == ["owl", "Owl"]


def test_train_and_test_folders_are_parts_and_not_classes(tmp_path):
    data = read_data(recordings(tmp_path, ["train/a/1.wav", "train/b/2.wav", "test/a/3.wav"]))
    data.split()
    assert data.info.labels == ["a", "b"]
    assert {item.path.stem for item in data.training} == {"1", "2"}


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na.wav,owl\nb.wav,wren\n",
        "\ufeffPath;LABEL\r\n\r\na.wav;owl\r\n;\r\nb.wav;wren",
        'Survey 2024\n\nlabel\tpath\n owl \t"a.wav"\nwren\t.\\b.wav\n',
    ],
)
def test_manifests_as_people_save_them(tmp_path, text):
    (recordings(tmp_path, ["a.wav", "b.wav"]) / "list.csv").write_bytes(text.encode())
    assert [(item.path.name, item.labels) for item in read_data(tmp_path).items] == [
        ("a.wav", {"owl"}),
        ("b.wav", {"wren"}),
    ]


def test_feature_tables_read_decimal_commas_and_refuse_the_ambiguous(tmp_path):
    (path := tmp_path / "t.csv").write_text("x;y\n1,5;\n2;NA\n")
    assert tables.read_table(path, ["x"]).matrix(["x", "y"]) == pytest.approx(
        np.array([[1.5, np.nan], [2, np.nan]]), nan_ok=True
    )
    for text in ('x,y\n"1,234",1\n', "x;y\n1.328;0,25\n", "x\ty\n1,328\t0.25\n"):
        path.write_text(text)
        with pytest.raises(FieldzooError, match=r"line 2.*thousands"):
            tables.read_table(path, ["x"]).numbers("x")


def test_annotations_past_the_size_limit_are_refused(tmp_path):
    with (path := tmp_path / "huge.txt").open("wb") as file:
        file.truncate(tables.MAX_TEXT_BYTES + 1)
    with pytest.raises(FieldzooError, match="limit"):
        read_audacity(path)


def test_audacity_labels(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(
        "\ufeff0,5\t1,25\tGrün fink\r\n\\\t100\t900\r\n\r\n2\t2\tpoint\r\n3\t4\t\r\n".encode()
    )
    assert read_audacity(path)[0] == [Event(0.5, 1.25, "Grün fink", 100, 900), Event(2, 2, "point"), Event(3, 4, "")]
    path.write_text("2\t1\towl")
    with pytest.raises(FieldzooError, match="line 1"):
        read_audacity(path)


def test_raven_tables_over_several_files_with_two_views(tmp_path):
    (tmp_path / "t.txt").write_text(
        f"{RAVEN}Common Name\tBegin Path\tFile Offset (s)\n"
        "1\tWaveform 1\t1\t0.5\t1\t900\t3000\towl\tC:\\cards\\a.wav\t0.5\n"
        "1\tSpectrogram 1\t1\t0.5\t1\t900\t3000\towl\tC:\\cards\\a.wav\t0.5\n"
        "2\tSpectrogram 1\t1\t60.25\t60.75\t900\t3000\twren\tC:\\cards\\b.wav\t0.25\n"
    )
    expected = [[Event(0.5, 1, "owl", 900, 3000)], [Event(0.25, 0.75, "wren", 900, 3000)]]
    assert [item.events for item in read_data(recordings(tmp_path, ["a.wav", "b.wav"])).items] == expected


def test_an_empty_label_file_is_background_and_a_missing_one_is_reported(tmp_path):
    recordings(tmp_path, ["a.wav", "b.wav", "c.wav"])
    (tmp_path / "a.txt").write_text("0.2\t0.6\towl\n")
    (tmp_path / "b.Table.1.selections.txt").write_text(f"{RAVEN}Species\n")
    data = read_data(tmp_path)
    assert [(item.path.name, item.labels) for item in data.items] == [("a.wav", {"owl"}), ("b.wav", set())]
    assert any("no labels" in note and "c.wav" in note for note in data.notes)
    assert data.info.labels == ["owl"] and data.info.multilabel


def spans_s(data):
    return np.array([[clip.start, clip.end] for clip in data.clips_in(data.items)]) / data.info.sample_rate


def test_unmarked_stretches_count_only_when_the_user_says_so(tmp_path):
    (recordings(tmp_path, ["a.wav"], 50) / "a.txt").write_text("2\t4\towl\n8\t11\tbackground\n")
    with pytest.raises(FieldzooError, match=r"data\.annotations=complete"):
        read_data(tmp_path)
    assert spans_s(read_data(tmp_path, annotations="complete")).tolist() == [[0, 50]]
    assert spans_s(read_data(tmp_path, annotations="partial")).tolist() == [[2, 4], [8, 11]]


def test_a_box_with_no_label_is_never_background(tmp_path):
    (recordings(tmp_path, ["a.wav"], 9) / "a.txt").write_text("0\t1\towl\n4\t5\t\n")
    data = read_data(tmp_path)
    assert spans_s(data).tolist() == [[0, 4], [5, 9]]
    assert "1 boxes have no label" in data.notes[0]


def test_a_call_outside_the_band_names_the_override(tmp_path):
    (recordings(tmp_path, ["a.wav"]) / "a.txt").write_text("0\t1\tgrouse\n\\\t40\t120\n")
    with pytest.raises(FieldzooError, match=r"model\.frontend\.f_min=40"):
        read_data(tmp_path)


def test_every_bad_file_is_named_before_training(tmp_path):
    recordings(tmp_path, ["a/good.wav", "b/header.wav"])
    (tmp_path / "a/empty.wav").touch()
    (tmp_path / "b/junk.mp3").write_text("junk" * 99)
    (tmp_path / "b/header.wav").write_bytes(
        (tmp_path / "a/good.wav").read_bytes().partition(b"data")[0] + b"data\0\0\0\0"
    )
    with pytest.raises(FieldzooError, match=r"(?s)3 of the files.*empty\.wav.*header\.wav.*junk\.mp3"):
        read_data(tmp_path)


@pytest.mark.parametrize("group", [2, r"^(site\d)"])
def test_groups_and_copies_stay_on_one_side(tmp_path, group):
    recordings(
        tmp_path, [f"{label}/site{site}/site{site}_{n}.wav" for label in "ab" for site in range(5) for n in (1, 2)]
    )
    shutil.copy(tmp_path / "a/site0/site0_1.wav", tmp_path / "a/site1/site1_copy.wav")
    data = read_data(tmp_path, group=group, val_fraction=0.4)
    data.split()
    sides = [{item.path.parent.name for item in side} for side in (data.training, data.validation)]
    assert all(sides) and not sides[0] & sides[1]
    assert ("site0" in sides[0]) == ("site1" in sides[0])
    assert str(group) in data.grouping


def test_a_class_too_rare_to_split_is_named_and_trained_on(tmp_path):
    data = read_data(recordings(tmp_path, ["rare/0.wav", *(f"common/{n}.wav" for n in range(8))]))
    data.split()
    assert any("Too rare" in note and "rare." in note for note in data.notes)
    drawn = np.concatenate([data.draw(np.random.default_rng(seed), augment=False)[1] for seed in range(8)])
    assert drawn.mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.1)


ITEMS = st.lists(
    st.tuples(st.sets(st.sampled_from("abc")), st.integers(0, 12), st.integers(0, 40)), min_size=1, max_size=40
)


def sides_share_nothing(first, second):
    return all(a.group != b.group and a.digest != b.digest for a in first for b in second)


@given(ITEMS, st.floats(0.05, 0.9), st.integers(0, 9))
def test_no_split_leaks_or_starves_training(rows, fraction, seed):
    items = [Item(Path(), labels, f"g{group}", digest=str(content)) for labels, group, content in rows]
    held = splits.hold_out(items, "abc", fraction, seed)
    training = [item for item in items if item not in held]
    assert sides_share_nothing(held, training)
    assert set().union(*(item.labels for item in training)) == set().union(*(item.labels for item in items))
    if len(splits.leakage_groups(items)) >= 3:
        folds = list(splits.folds(items, "abc", 3, seed).values())
        assert len(folds) == 3 and sum(map(len, folds)) == len(items)
        assert sides_share_nothing(folds[0], folds[1] + folds[2])
