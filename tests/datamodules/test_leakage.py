"""What is held out has not been trained on, in any form."""

import json
from itertools import product

import numpy as np
import pytest
from makers import RATE, read_data, recordings, write_sound
from PIL import Image, ImageFilter, ImageOps
from scipy.signal import resample_poly


def call(seed):
    """The same song every time, nearly, over another background."""
    rng, time = np.random.default_rng(seed), np.arange(3 * RATE) / RATE
    pitch = 2500 + rng.normal(0, 3) + 400 * np.sin(2 * np.pi * 6 * time)
    song = np.sin(2 * np.pi * pitch.cumsum() / RATE) * np.sin(2 * np.pi * 1.5 * time) ** 4
    return 0.1 * song + rng.normal(0, 0.02, len(time))


SOUND_COPIES = {
    "padded.wav": lambda sound: (np.pad(sound, (4321, 9000)),),
    "trimmed.wav": lambda sound: (sound[7777:-12_000],),
    "quieter.wav": lambda sound: (sound / 20,),
    "inverted.wav": lambda sound: (-sound,),
    "resampled.wav": lambda sound: (resample_poly(sound, 3, 1), 48_000),
    "encoded.mp3": lambda sound: (resample_poly(sound, 3, 1), 48_000, "libmp3lame"),
    "encoded.m4a": lambda sound: (sound, RATE, "aac"),
}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """A folder for each call. The first ones also hold a copy of it."""
    root = tmp_path_factory.mktemp("twins")
    for number in range(16):
        write_sound(root / "ab"[number % 2] / f"{number}/call.wav", call(number))
    for number, (name, change) in enumerate(SOUND_COPIES.items()):
        write_sound(root / "ab"[number % 2] / f"{number}/{name}", *change(call(number)))
    return root


def test_copies_of_a_sound_are_joined_and_other_calls_of_the_species_are_not(twins):
    items = read_data(twins).items
    folders = {item.digest: item.path.parent.name for item in items}
    joined = {item.path.name: {folders[digest] for digest in item.copies} for item in items if item.copies}
    assert joined.pop("call.wav") and joined == {name: {str(number)} for number, name in enumerate(SOUND_COPIES)}
    assert sum(bool(item.copies) for item in items) == 2 * len(SOUND_COPIES)


@pytest.mark.parametrize("seed", range(4))
def test_copies_of_a_sound_stay_on_one_side(twins, seed):
    (data := read_data(twins, val_fraction=0.4, split_seed=seed)).split()
    sides = [{item.path.parent for item in side} for side in (data.training, data.validation)]
    assert all(sides) and not sides[0] & sides[1]


def test_a_copy_of_a_test_recording_is_not_trained_on(tmp_path):
    for name, sound in {"test/a/x": call(0), "train/a/x": call(0)[999:], "train/a/y": call(1)}.items():
        write_sound(tmp_path / f"{name}.wav", sound)
    write_sound(tmp_path / "train/b/z.wav", call(2))
    (data := read_data(tmp_path)).split()
    assert {item.path.stem for item in data.training} == {"y", "z"}


def test_evaluate_leaves_out_a_trimmed_copy_of_what_was_trained_on(cli, tmp_path):
    for number in range(4):
        write_sound(tmp_path / f"old/{'ab'[number % 2]}/{number}.wav", call(number))
        write_sound(tmp_path / f"new/{'ab'[number % 2]}/{number}.wav", call(number + 3)[5000:])
    brief = ["experiment=wheat_impacts", "trainer.max_steps=2", "data.val_fraction=0"]
    cli("train", *brief, f"data.root={tmp_path}/old", f"output={tmp_path}/model")
    cli("evaluate", f"checkpoint={tmp_path}/model", f"data.root={tmp_path}/new", f"output={tmp_path}/a.json")
    results = json.loads((tmp_path / "a.json").read_text())
    assert (results["left_out"], results["examples"]) == (1, 3)


@pytest.mark.parametrize("stray", ["background/x.wav", "x.wav", "extra/x.wav"])
def test_the_parts_hold_whatever_lies_beside_them(tmp_path, stray):
    recordings(tmp_path, [stray, *(f"{part}/{label}/1.wav" for part, label in product(["train", "test"], "ab"))])
    (data := read_data(tmp_path)).split()
    assert {"a", "b"} <= set(data.info.labels) <= {"a", "b", "extra"}
    assert not [item for item in data.training + data.validation if "test" in item.path.relative_to(tmp_path).parts]


def test_a_train_among_other_classes_is_a_class(tmp_path):
    assert read_data(recordings(tmp_path, ["train/1.wav", "car/2.wav"])).info.labels == ["car", "train"]


def photo(seed, size=(160, 120)):
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (9, 12, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    return Image.blend(coarse, Image.fromarray(rng.integers(0, 256, (*size[::-1], 3), np.uint8)), 0.1)


def frame(seed, number):
    """The camera pans over a wide scene."""
    wide = Image.fromarray(np.hstack([np.asarray(photo([seed, part])) for part in range(2)]))
    return wide.crop((2 * number, 0, 2 * number + 160, 120))


def labelled(root, images):
    for name, image in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / name)
        (root / name).with_suffix(".txt").write_text("0 0.5 0.5 0.5 0.5")
    (root / "classes.txt").write_text("pig")
    return root


def sides(root, **changes):
    (data := read_data(root, "pig_detection", **changes)).split()
    return [[item.path for item in side] for side in (data.training, data.validation)]


def word(number):
    """A name that says nothing of an order."""
    return "".join(np.random.default_rng(number).choice(list("ghijklmnopq"), 8))


IMAGE_COPIES = [
    lambda image: image.resize((96, 96)),
    ImageOps.mirror,
    lambda image: image.rotate(90, expand=True),
    lambda image: image.filter(ImageFilter.GaussianBlur(1)).point(lambda value: 0.8 * value),
]


@pytest.mark.parametrize("seed", range(3))
def test_copies_of_a_photo_stay_on_one_side(tmp_path, seed):
    images = {f"{number}/{word(number)}.png": photo(number) for number in range(12)}
    images |= {f"{n}/{word(99 + n)}.jpg": IMAGE_COPIES[n % 4](photo(n)) for n in range(12)}
    folders = [{path.parent for path in side} for side in sides(labelled(tmp_path, images), split_seed=seed)]
    assert all(folders) and not folders[0] & folders[1] and len(folders[0] | folders[1]) == 12


def test_roboflow_s_variants_of_a_photo_stay_on_one_side_however_they_look(tmp_path):
    images = {f"{word(n // 3)}_jpg.rf.{n:032x}.jpg": photo(n) for n in range(24)}
    originals = [{path.name[:8] for path in side} for side in sides(labelled(tmp_path, images), val_fraction=0.4)]
    assert all(originals) and not originals[0] & originals[1]


def test_a_validation_part_loses_its_copies_of_training_photos(tmp_path):
    images = {f"train/{word(n)}.png": photo(n) for n in range(6)} | {"val/new.png": photo(9)}
    training, validation = sides(labelled(tmp_path, images | {"val/twin.jpg": ImageOps.mirror(photo(2))}))
    assert "new" in {path.stem for path in validation}
    assert not ("twin" in {path.stem for path in validation} and word(2) in {path.stem for path in training})


@pytest.mark.parametrize(
    "name", [lambda n: f"pen_{n:06d}", lambda n: f"{0xA0000000 + n * 7919 % 97:08x}-pen_{n:06d}", word]
)
def test_a_single_video_is_cut_with_a_gap(tmp_path, name):
    numbers = {name(number): number for number in range(48)}
    labelled(tmp_path, {f"{stem}.png": frame(0, number) for stem, number in numbers.items()})
    training, validation = ([numbers[path.stem] for path in side] for side in sides(tmp_path))
    assert len(training) > 34 and len(validation) == 8
    assert min(abs(first - second) for first in training for second in validation) > 1


def test_numbered_photos_are_no_video(tmp_path):
    labelled(tmp_path, {f"raccoon-{number}.jpg": photo(number) for number in range(40)})
    (data := read_data(tmp_path, "pig_detection")).split()
    assert data.grouping == "image" and (len(data.training), len(data.validation)) == (34, 6)


def test_the_parts_of_a_data_yaml_lie_below_its_path(tmp_path):
    labelled(tmp_path / "pen", {f"day{day}/{word(day)}.png": photo(day) for day in (1, 2, 3)})
    (tmp_path / "data.yaml").write_text("path: ../sets/pen\ntrain: day1\nval: day2\ntest: day3\nnames: [pig]")
    assert [[path.parent.name for path in side] for side in sides(tmp_path)] == [["day1"], ["day2"]]
