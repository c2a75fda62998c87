"""Every file below `input` is analysed or named, and the exit status follows from that."""

import io
import os

import av
import numpy as np
import pytest
from golden import FORMAT_1
from makers import PITCHES, RATE, rows_of, scene, tone, write_sound
from PIL import Image

import fieldzoo
from fieldzoo.runtime.images.boxes import iou
from fieldzoo.runtime.images.decoding import read_image
from fieldzoo.runtime.images.video import VideoStream
from fieldzoo.runtime.sound import live
from fieldzoo.runtime.sound.records import clock_time, recording_start
from fieldzoo.runtime.sound.segments import Chunk

LOW, _ = PITCHES


def coverage(folder, column):
    return {row["file"].rpartition("/")[2]: row[column] for row in rows_of(folder / "out.coverage.csv")}


def test_sound_of_any_suffix_is_read_or_named(cli, onnx_model, tmp_path):
    card = tmp_path / "card"
    for name, codec in {"a.wv": "wavpack", "b.caf": "pcm_s16le", "c.wav": "pcm_s16le"}.items():
        write_sound(card / name, tone(1000, 2), codec=codec)
    (card / "c.wav").rename(card / "c.dat")
    (card / "d.w4v").write_bytes(bytes(99))
    (card / "CONFIG.TXT").write_text("Gain: medium")
    (card / "loop.wav").symlink_to("loop.wav")
    os.mkfifo(card / "pipe.wav")
    result = cli("predict", f"checkpoint={onnx_model}", f"input={card}", f"output={tmp_path}/out.csv", fails=True)
    analysed = dict.fromkeys(["a.wv", "b.caf", "c.dat"], "2.0") | dict.fromkeys(["d.w4v", "loop.wav"], "0.0")
    assert coverage(tmp_path, "seconds_analysed") == analysed
    assert "d.w4v" in result.error and "loop.wav" in result.error and "Analysed 3 of 5" in result.err
    assert "CONFIG.TXT" in result.err and "pipe.wav" in result.err


@pytest.fixture
def holed(tmp_path):
    """A FLAC with a call from 16 to 18 s, of which the second quarter is lost."""
    sound = np.concatenate([tone(0, 16), tone(1000, 2), tone(0, 2)])
    content = bytearray((path := write_sound(tmp_path / "card/a.flac", sound, codec="flac")).read_bytes())
    quarter = len(content) // 4
    content[quarter : 2 * quarter] = bytes(quarter)
    path.write_bytes(content)
    return path


def test_a_call_after_a_hole_keeps_its_time_and_the_hole_is_listed(cli, onnx_model, holed, tmp_path):
    arguments = [f"checkpoint={onnx_model}", f"input={holed}", "merge=true", f"output={tmp_path}/out.csv"]
    assert "a.flac: damaged" in cli("predict", *arguments, fails=True).error
    (row,) = rows_of(tmp_path / "out.csv")
    assert (float(row["start_s"]), float(row["end_s"])) == pytest.approx((16, 18), abs=0.95)
    start, end = map(float, coverage(tmp_path, "gaps_s")["a.flac"].split("-"))
    assert (start, end) == pytest.approx((5, 10), abs=0.6)
    assert float(coverage(tmp_path, "seconds_analysed")["a.flac"]) + end - start == pytest.approx(20, abs=0.002)


def test_python_says_what_is_missing_too(onnx_model, holed, caplog):
    assert {record.label for record in fieldzoo.load(onnx_model).predict(holed)} == {LOW}
    assert "a.flac: damaged" in caplog.text


def test_audacity_labels_never_pass_unheard_sound_for_background(cli, onnx_model, holed, tmp_path):
    (holed.parent / "junk.wav").write_text("junk" * 99)
    arguments = [f"checkpoint={onnx_model}", f"input={holed.parent}", "format=audacity", f"output={tmp_path}/labels"]
    cli("predict", *arguments, "merge=true", fails=True)
    (labels,) = (tmp_path / "labels").iterdir()
    assert [line.split("\t")[2] for line in labels.read_text(encoding="utf-8").splitlines()] == [LOW, ""]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, "2024-05-01T05:30:00.000") for name in ["2024-05-01_05-30-00.wav", "6631D358.WAV"]),
        *((name, "2024-05-01T05:30:00.000") for name in ["2024-05-01-birdnet-05:30:00.mp3", "20240501T053000Z.flac"]),
        ("S4A01234_20240501$053000.wav", "2024-05-01T05:30:00.000"),
        *((name, "") for name in ["XC418899.mp3", "20241301_053000.wav", "DEADBEEF.WAV", "61234567.wav"]),
    ],
)
def test_clock_times_in_names(name, expected):
    assert clock_time(recording_start(f"card/{name}"), 0) == expected


def video(format, codec="mpeg2video", frames=25, first=0, **options):
    """Each frame's brightness is its number, from `first`."""
    with av.open(content := io.BytesIO(), "w", format=format) as container:
        stream = container.add_stream(codec, 25, width=96, height=64, options=options)
        for number in range(first, first + frames):
            container.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (96, 64), (4 * number,) * 3))))
        container.mux(stream.encode(None))
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("reordered.avi", lambda: video("avi", "libx264", 50, bf="2", b_strategy="0", qp="5")),
        ("reset.mts", lambda: video("mpegts") + video("mpegts", first=25)),
        ("bare.h264", lambda: video("h264", "libx264", 50, qp="5")),
    ],
)
@pytest.mark.parametrize("every_s", [None, 0.2])
def test_video_times_rise_and_no_frame_is_skipped(tmp_path, name, content, every_s):
    (path := tmp_path / name).write_bytes(content())
    frames, expected = list(stream := VideoStream(path, every_s)), np.arange(0, 50, 5 if every_s else 1)
    assert [frame.time_s for frame in frames] == pytest.approx(expected / 25) and not stream.gaps
    assert [np.mean(frame.image) / 4 for frame in frames] == pytest.approx(expected, abs=0.8)


def test_a_video_that_is_cut_short_says_so(tmp_path):
    (path := tmp_path / "a.mkv").write_bytes((content := video("matroska", "ffv1", 50))[: len(content) // 2])
    frames = list(stream := VideoStream(path))
    assert 10 < len(frames) < 40 and stream.gaps == [pytest.approx((len(frames) / 25, 2))]


def test_images_and_video_of_any_suffix_are_read_or_named(cli, detector, tmp_path):
    (card := tmp_path / "card").mkdir()
    for name, format in {"a.jfif": "JPEG", "b.avif": "AVIF", "c.gif": "GIF", "d.JPG": "JPEG"}.items():
        scene(0)[0].save(card / name, format)
    (card / "d.JPG").write_bytes((card / "d.JPG").read_bytes()[:-2])  # without its end marker
    (card / "e.ts").write_bytes(video("mpegts", frames=9))
    (card / "f.HEIC").write_bytes(bytes(99))
    (card / "g.jpg").write_bytes((card / "a.jfif").read_bytes()[:1200])
    cli("predict", f"checkpoint={detector}/model.onnx", f"input={card}", f"output={tmp_path}/out.csv", fails=True)
    assert "".join(coverage(tmp_path, "frames_analysed").values()) == "1111900"
    assert [name for name, problem in coverage(tmp_path, "problem").items() if problem] == ["f.HEIC", "g.jpg"]


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("counts.tiff", lambda grey: (7000 + 2 * grey).astype(np.uint16)),
        ("kelvin.tiff", lambda grey: (290 + grey / 20).astype(np.float32)),
        ("fractions.tiff", lambda grey: (grey / 255).astype(np.float32)),
        ("12-bit.png", lambda grey: (16 * grey).astype(np.uint16)),
    ],
)
def test_a_deep_image_looks_like_its_8_bit_copy(tmp_path, name, convert):
    grey = np.tile(np.arange(256.0), (64, 1))
    Image.fromarray(convert(grey)).save(tmp_path / name)
    assert np.asarray(read_image(tmp_path / name).image)[..., 0] == pytest.approx(grey, abs=1)


def test_12_bit_colour_looks_like_its_8_bit_copy(tmp_path):
    pixels = np.asarray(scene(0)[0])
    with av.open(str(tmp_path / "a.png"), "w") as container:
        stream = container.add_stream("png", width=96, height=64, pix_fmt="rgb48be")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels * np.uint16(16), format="rgb48le")))
        container.mux(stream.encode(None))
    assert np.array_equal(read_image(tmp_path / "a.png").image, pixels)


def test_an_open_image_is_turned_like_its_file(detector, tmp_path):
    image, corners = scene(1001)
    (exif := Image.Exif())[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path := tmp_path / "a.png", exif=exif)
    model = fieldzoo.load(detector / "model.onnx")
    opened, named = ([record[2:8] for record in model.predict(source)] for source in (Image.open(path), path))
    assert opened == named and (iou(np.array([box[2:] for box in opened]), np.array(corners)).max(axis=0) > 0.5).all()


def test_rows_keep_their_numbers_and_those_that_cannot_be_judged_are_listed(cli, tmp_path):
    header = ",".join(fieldzoo.load(checkpoint := FORMAT_1 / "table.onnx").info.columns)
    (tmp_path / "in.csv").write_text(f"{header}\n1,2\n,\n3,1\nNA,NA\n1e39,0\n0,NA\n")
    result = cli(
        "predict", f"checkpoint={checkpoint}", f"input={tmp_path}/in.csv", f"output={tmp_path}/o.csv", fails=True
    )
    assert [row["row"] for row in rows_of(tmp_path / "o.csv")] == ["1", "3", "6"]
    assert "row 4 (it holds no measurement), row 5 (a number in it is too large)" in result.error


def test_a_stream_says_when_it_ends(caplog):
    assert len(list(live.watched(lambda: [Chunk(0, tone(1000, 2))], RATE, 5))) == 1
    assert "The stream ended after 2.0 s" in caplog.text
