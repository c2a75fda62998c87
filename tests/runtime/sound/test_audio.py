"""Decoding, segmenting and the front end."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from makers import RATE, tone, write_sound

from fieldzoo import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.sound.decoding import AudioStream, array_chunks
from fieldzoo.runtime.sound.segments import Chunk, segment, windows


def decoded(path, rate=RATE, channel=None):
    return np.concatenate([chunk.samples for chunk in AudioStream(path, rate, channel)])


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.wav", "pcm_u8", 8000),
        ("a.wav", "pcm_s16le", 22000),
        ("a.wav", "pcm_s24le", 192_000),
        ("a.wav", "pcm_s32le", 384_000),
        ("a.wav", "pcm_f32le", 48000),
        ("a.flac", "flac", 44100),
        ("a.ogg", "libopus", 48000),
        ("a.mp3", "libmp3lame", 44100),
        ("a:b.m4a", "aac", 44100),
    ],
)
def test_every_format_gives_the_same_tone(tmp_path, name, codec, rate):
    sine = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(2 * rate) / rate)
    samples = decoded(write_sound(tmp_path / name, sine, rate, codec))
    assert len(samples) == pytest.approx(2 * RATE, abs=1000)
    assert np.abs(np.fft.rfft(samples[8000:24000])).argmax() == 1000
    assert samples[8000:24000].std() == pytest.approx(0.354, abs=0.02)


def test_channels_are_averaged_unless_one_is_picked(tmp_path):
    path = write_sound(tmp_path / "a.wav", np.tile([0.1, 0.2, 0.3, 0.8], (4000, 1)))
    assert decoded(path) == pytest.approx(0.35, abs=1e-3)
    assert decoded(path, channel=4) == pytest.approx(0.8, abs=1e-3)
    with pytest.raises(FieldzooError, match="channel=5"):
        decoded(path, channel=5)


def test_a_recorder_that_lost_power_loses_no_sound(tmp_path):
    content = bytearray((path := write_sound(tmp_path / "a.wav", tone(900))).read_bytes())
    whole, size = decoded(path), content.index(b"data") + 4
    path.write_bytes(content[:-1001])
    assert np.array_equal(decoded(path), whole[:-501])
    content[4:8] = content[size : size + 4] = bytes(4)
    path.write_bytes(content)
    assert np.array_equal(decoded(path), whole)


def test_a_few_samples_are_not_lost(tmp_path):
    assert len(decoded(write_sound(tmp_path / "a.wav", np.full((9, 2), 0.5), 44100))) > 0


def test_an_array_is_resampled_like_its_file(tmp_path):
    samples = np.column_stack([tone(900, 3, 48000), tone(2000, 3, 48000)])
    expected = decoded(write_sound(tmp_path / "a.wav", samples, 48000, "pcm_f32le"))
    for layout in (samples, samples.T, (samples * 32768).astype(np.int16)):
        assert np.concatenate([chunk.samples for chunk in array_chunks(layout, 48000, RATE)]) == pytest.approx(
            expected, abs=1e-4
        )


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.zeros(9), 5, "sample rate"),
        (np.zeros((500, 65)), RATE, "channels"),
        (np.full(9000, np.nan), RATE, "not finite"),
        (np.zeros(0), RATE, "expected samples"),
    ],
)
def test_input_past_a_limit_is_refused(samples, rate, cause):
    with pytest.raises(FieldzooError, match=cause):
        list(array_chunks(samples, rate, RATE))


def test_a_playlist_that_poses_as_a_recording_is_not_followed(tmp_path):
    write_sound(tmp_path / "real.wav", tone(900))
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile real.wav\n")
    with pytest.raises(FieldzooError, match="not readable"):
        decoded(tmp_path / "list.wav")


@given(st.integers(1, 400), st.integers(1, 60), st.integers(1, 60), st.integers(1, 30))
def test_windows_cover_everything_however_it_is_chunked(length, window, hop, pieces):
    samples, hop = np.arange(1, length + 1, dtype=np.float32), min(hop, window)
    found = list(windows(np.array_split(samples, min(pieces, length)), window, hop))
    assert (found[0].start, found[-1].end) == (0, length)
    assert all(first.start < second.start <= first.end for first, second in pairwise(found))
    assert all(piece.start == index * hop for index, piece in enumerate(found[:-1]))
    for start, end, content in found:
        assert content.tolist() == samples[start:end].tolist() + [0] * (window - (end - start))


def events_in(samples, segmenter, window):
    info = ModelInfo("sound", "", [], sample_rate=RATE, window_samples=window, segmenter=segmenter)
    return list(segment((Chunk(0, piece) for piece in np.array_split(samples.astype(np.float32), 37)), info))


@given(st.integers(0, 1000))
def test_each_impact_gives_one_segment(seed):
    rng = np.random.default_rng(seed)
    samples = rng.normal(0, 1e-3, 25 * RATE)
    onsets = np.arange(4000, 24 * RATE, 6000) + rng.integers(0, 2500)
    for onset in onsets:
        samples[onset : onset + 3000] += (
            rng.uniform(0.2, 0.8) * np.sin(np.arange(3000)) * np.exp(-np.arange(3000) / 400)
        )
    assert [piece.start for piece in events_in(samples, "impacts", 1600)] == pytest.approx(onsets - 100, abs=40)


def test_without_an_impact_the_loudest_window_is_scored():
    samples = np.random.default_rng(0).normal(0, 0.01, 25 * RATE)
    samples[12 * RATE : 12 * RATE + 1600] *= 2
    assert [piece.start for piece in events_in(samples, "impacts", 1600)] == pytest.approx([12 * RATE], abs=100)


def test_endpoints_are_found_across_blocks():
    samples = np.random.default_rng(0).normal(0, 1e-3, 30 * RATE)
    for second in (2, 9.6, 13.5, 28.9):
        samples[int(second * RATE) :][:RATE] += 0.3 * np.sin(np.arange(RATE) / 5)
    spans = np.array([piece[:2] for piece in events_in(samples, "endpoints", 2 * RATE)]) / RATE
    assert spans == pytest.approx(np.array([[2, 3], [9.6, 10.6], [13.5, 14.5], [28.9, 29.9]]), abs=0.03)
