"""A file that looks like labels is used or named, and a column that changes a row's meaning is used or refused."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from makers import RAVEN, read_data, recordings, tone, write_sound

from fieldzoo import FieldzooError
from fieldzoo.runtime.labels import clean_label, labels_in

BIRDNET = f"{RAVEN}Common Name\tSpecies Code\tConfidence\tBegin Path\tFile Offset (s)\n"


def labels_of(data):
    return {
        item.path.relative_to(data.inventories[0].root).with_suffix("").as_posix(): item.labels for item in data.items
    }


def events_of(data):
    return {item.path.stem: [event[:3] for event in item.events] for item in data.items}


def noted(data, *words):
    return any(all(word in note for word in words) for note in data.notes)


def selection(number, start, end, *rest, channel=1):
    return "\t".join(map(str, [number, "Spectrogram 1", channel, start, end, 1000, 3000, *rest])) + "\n"


@pytest.mark.parametrize("missing", ["NA", "N/A", "#N/A", "nan", "<NA>", "NULL", "None", "\u00a0", "#VALUE!"])
def test_a_missing_label_is_neither_a_class_nor_background(tmp_path, missing):
    recordings(tmp_path, ["a.wav", "b.wav", "c.wav"])
    (tmp_path / "list.csv").write_text(f"path,label\na.wav,owl\nb.wav,wren\nc.wav,{missing}\n", encoding="utf-8")
    data = read_data(tmp_path)
    assert labels_of(data) == {"a": {"owl"}, "b": {"wren"}} and noted(data, "no label", "lines 4")


@given(st.sampled_from(["NFC", "NFD"]), st.sampled_from(" \u00a0\u202f"), st.text("\u200b\ufeff\u200e\xad", max_size=2))
def test_a_label_is_the_same_in_every_form(form, space, invisible):
    assert clean_label(unicodedata.normalize(form, f" {invisible}Grün{space}fink{invisible}{space}")) == "Grün fink"


def test_joiners_stay_where_they_are_spelling():
    assert clean_label("نیم\u200cچشم") == "نیم\u200cچشم" and clean_label("o\u200cwl") == "owl"


@pytest.mark.parametrize("other", ["barn owl", "Barn  owl", "Barn_owl", "Barnowl"])
def test_names_that_differ_in_case_or_spacing_get_a_message(tmp_path, other):
    (recordings(tmp_path, ["a.wav", "b.wav"]) / "list.csv").write_text(f"path,label\na.wav,Barn owl\nb.wav,{other}")
    with pytest.raises(FieldzooError, match="look like one label"):
        read_data(tmp_path)


@pytest.mark.parametrize(
    ("header", "encoding", "cause"),
    [("path,label", "utf-16", r"list\.csv is not UTF-8"), ("file,species", "utf-8", r"list\.csv looks like labels")],
)
def test_a_table_of_labels_is_never_passed_over_for_site_folders(tmp_path, header, encoding, cause):
    names = [f"site{site}/{number}.wav" for site in "AB" for number in range(2)]
    rows = [f"{name},{['owl', 'wren'][place % 2]}" for place, name in enumerate(names)]
    (recordings(tmp_path, names) / "list.csv").write_text("\n".join([header, *rows]), encoding=encoding)
    with pytest.raises(FieldzooError, match=cause):
        read_data(tmp_path)
    if encoding == "utf-8":
        assert read_data(tmp_path, path_column="file", label_column="species").info.labels == ["owl", "wren"]


def test_a_table_that_agrees_with_the_folders_is_only_counted(tmp_path):
    recordings(tmp_path, ["owl/a.wav", "owl/b.wav", "wren/c.wav"])
    (tmp_path / "notes.csv").write_text("file,species\na.wav,Tyto\nb.wav,Tyto\nc.wav,Troglodytes")
    data = read_data(tmp_path)
    assert data.info.labels == ["owl", "wren"] and noted(data, "left out", "notes.csv")
    assert data.files["used"] == 3 and sum(data.files.values()) == 4


@pytest.mark.parametrize(("column", "value", "cause"), [("present", "no", "denies"), ("start_ms", "250", "when a")])
def test_a_column_that_changes_the_meaning_of_a_row_is_refused(tmp_path, column, value, cause):
    (recordings(tmp_path, ["a.wav"]) / "list.csv").write_text(f"path,label,{column}\na.wav,owl,{value}\n")
    with pytest.raises(FieldzooError, match=cause):
        read_data(tmp_path)


def test_a_split_column_gives_the_parts(tmp_path):
    recordings(tmp_path, ["a.wav", "b.wav", "c.wav", "d.wav"])
    (tmp_path / "list.csv").write_text("path,label,Split\na.wav,x,train\nb.wav,y,Train\nc.wav,x,val\nd.wav,y,test")
    (data := read_data(tmp_path)).split()
    assert [{item.path.stem for item in side} for side in (data.training, data.validation)] == [{"a", "b"}, {"c"}]


def test_a_ditto_mark_in_a_raven_note_swallows_nothing(tmp_path):
    rows = [selection(n, n, n + 0.5, "owl", note) for n, note in enumerate(["faint", '"', "", "x", '"', '5" up', ""])]
    (recordings(tmp_path, ["a.wav"], 12) / "a.Table.1.selections.txt").write_text(
        f"{RAVEN}Species\tNotes\n{''.join(rows)}"
    )
    assert events_of(read_data(tmp_path)) == {"a": [(n, n + 0.5, "owl") for n in range(7)]}


@pytest.mark.parametrize("other", ["siteB", "meadow"])
def test_a_row_for_an_absent_site_does_not_land_on_a_namesake(tmp_path, other):
    rows = selection(1, 0, 1, "owl", "D:\\siteA\\x.wav", 0) + selection(2, 9, 10, "wren", f"D:\\{other}\\x.wav", 0.2)
    (recordings(tmp_path, ["siteA/x.wav"], 5) / "all.txt").write_text(
        f"{RAVEN}Species\tBegin Path\tFile Offset (s)\n{rows}"
    )
    data = read_data(tmp_path)
    assert events_of(data) == {"x": [(0, 1, "owl")]} and noted(data, "without a recording", other)


@pytest.mark.parametrize(("channel", "expected"), [(None, {"owl", "wren"}), (1, {"owl"}), (2, {"wren"})])
def test_a_selection_counts_on_its_own_channel(tmp_path, channel, expected):
    write_sound(tmp_path / "a.wav", list(zip(tone(1000, 5), tone(2000, 5), strict=True)))
    rows = selection(1, 0, 0.5, "owl") + selection(2, 1, 1.4, "wren", channel=2)
    (tmp_path / "a.Table.1.selections.txt").write_text(f"{RAVEN}Species\n{rows}")
    assert labels_of(read_data(tmp_path, channel=channel)) == {"a": expected}


def test_a_selection_runs_on_into_the_next_file(tmp_path):
    header = f"{RAVEN}Species\tBegin File\tEnd File\tFile Offset (s)\n"
    (recordings(tmp_path, ["a.wav", "b.wav"], 5) / "t.txt").write_text(
        header + selection(1, 4, 5.5, "owl", "a.wav", "b.wav", 4)
    )
    assert events_of(read_data(tmp_path)) == {"a": [(4, 5.5, "owl")], "b": [(0, pytest.approx(0.5), "owl")]}


@pytest.mark.parametrize(
    "text",
    [
        "Start (s),End (s),Scientific name,Common name,Confidence,File\n"
        "0,1,Tyto alba,owl,0.9,/x/a.wav\n1,1.5,Troglodytes,wren,0.8,/x/a.wav\n0.5,1,Tyto alba,owl,0.7,/x/b.wav\n",
        "FOLDER,IN FILE,CHANNEL,OFFSET,DURATION,AUTO ID,MANUAL ID\n"
        ",a.wav,0,0,1,bat,owl\n,a.wav,0,1,0.5,bat,wren\n,b.wav,0,0.5,0.5,bat,owl\n",
        "path;label;start;end\na.wav;owl;0;1\na.wav;wren;1;1,5\nb.wav;owl;0,5;1\n",
    ],
    ids=["birdnet", "kaleidoscope", "own"],
)
@pytest.mark.parametrize("root", [".", "list.csv"])
def test_a_csv_with_times_gives_timed_labels(tmp_path, text, root):
    (recordings(tmp_path, ["a.wav", "b.wav"]) / "list.csv").write_text(text)
    assert events_of(read_data(tmp_path / root)) == {"a": [(0, 1, "owl"), (1, 1.5, "wren")], "b": [(0.5, 1, "owl")]}


def birdnet_tables(root):
    for name, label in {"a": "Barn Owl", "b": "nocall"}.items():
        row = selection(1, 0, 1.5, label, label[:6].lower(), 0.9, f"/x/{name}.wav", 0)
        (root / f"{name}.BirdNET.selection.table.txt").write_text(BIRDNET + row)
    return recordings(root, ["a.wav", "b.wav"])


def test_birdnet_s_tables_are_read_as_they_are(tmp_path):
    data = read_data(birdnet_tables(tmp_path))
    assert labels_of(data) == {"a": {"Barn Owl"}, "b": set()} and noted(data, "a model's predictions")


def test_birdnet_s_negative_folders_are_no_species():
    assert [labels_in(name) for name in ("-Owl", "Wren,-Owl", "-1")] == [set(), {"Wren"}, {"-1"}]


def test_two_accounts_of_one_recording_are_both_named(tmp_path):
    (birdnet_tables(tmp_path) / "a.BirdNET.results.txt").write_text("0.0\t1.5\tTyto alba, Barn Owl\t0.9\n")
    with pytest.raises(FieldzooError, match=r"a\.BirdNET\.results\.txt and .*selection\.table\.txt both label a\.wav"):
        read_data(tmp_path)


@pytest.mark.parametrize(("format", "name"), [("raven", "found.txt"), ("csv", "found.csv")])
def test_our_own_results_among_the_recordings_are_no_labels(cli, onnx_model, tmp_path, format, name):
    write_sound(tmp_path / "a.wav", tone(1000, 5))
    (tmp_path / "a.txt").write_text("0\t1\towl\n")
    cli("predict", f"checkpoint={onnx_model}", f"input={tmp_path}", f"format={format}", f"output={tmp_path / name}")
    data = read_data(tmp_path)
    assert events_of(data) == {"a": [(0, 1, "owl")]} and noted(data, "own results", name)


def test_durations_do_not_become_classes(tmp_path):
    (recordings(tmp_path, ["a.wav"]) / "a.txt").write_text("0.100000000\t1\t0.350000000\towl\n")
    with pytest.raises(FieldzooError, match=r"a\.txt, line 1.*Sonic Visualiser"):
        read_data(tmp_path)


def test_class_folders_and_timed_labels_are_used_together(tmp_path):
    recordings(tmp_path, ["dawn.wav", "owl/a.wav", "wren/b.wav", "noise/c.wav"])
    (tmp_path / "dawn.Table.1.selections.txt").write_text(f"{RAVEN}Species\n{selection(1, 0, 1, 'owl')}")
    assert labels_of(read_data(tmp_path)) == {"dawn": {"owl"}, "owl/a": {"owl"}, "wren/b": {"wren"}, "noise/c": set()}


def test_an_unlabelled_site_beside_labelled_ones_is_no_class(tmp_path):
    (recordings(tmp_path, ["north/a.wav", "south/b.wav"], 5) / "north/a.txt").write_text("0\t1\towl\n")
    data = read_data(tmp_path)
    assert data.info.labels == ["owl"] and noted(data, "no labels", "b.wav")


def test_a_class_from_a_recorder_of_a_low_rate_is_named(tmp_path):
    write_sound(tmp_path / "owl/a.wav", tone(1000, rate=8000), 8000)
    write_sound(tmp_path / "wren/a.wav", tone(2000, rate=48_000), 48_000)
    assert noted(read_data(tmp_path), "8000 Hz cannot cover", "owl (1 of 1)", "f_max=4000")


def test_a_class_goes_by_its_folder_and_not_by_a_link_to_it(tmp_path):
    (recordings(tmp_path, ["owl/a.wav", "wren/b.wav"]) / "latest").symlink_to("wren")
    data = read_data(tmp_path)
    assert labels_of(data) == {"owl/a": {"owl"}, "wren/b": {"wren"}} and noted(data, "links", "latest")


@pytest.mark.parametrize(("on_disk", "in_table"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_manifest_finds_files_whose_accents_another_system_spelt(tmp_path, on_disk, in_table):
    recordings(tmp_path, [unicodedata.normalize(on_disk, "Grün/a.wav"), "b.wav"])
    rows = unicodedata.normalize(in_table, "path,label\nGrün/a.wav,owl\0\nb.wav,wren\n")
    (tmp_path / "all.csv").write_text(rows, encoding="utf-8")
    assert [item.labels for item in read_data(tmp_path).items] == [{"owl"}, {"wren"}]
