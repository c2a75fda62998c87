"""Every second of a recording is decoded at its true time, or lies in a gap."""

import struct
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from makers import RATE, tone, write_sound

from fieldzoo import FieldzooError
from fieldzoo.runtime.sound.decoding import AudioStream, array_chunks

SECONDS, START_HZ, HZ_PER_S = 12, 500, 400
FORMATS = {
    "plain.wav": {},
    "a.aiff": {"codec": "pcm_s16be"},
    "a.flac": {"codec": "flac"},
    "a.wv": {"codec": "wavpack"},
    "opus.ogg": {"codec": "libopus"},
    "vorbis.ogg": {"codec": "vorbis", "strict": "experimental"},
    "constant.mp3": {"codec": "libmp3lame", "b": "64k"},
    "variable.mp3": {"codec": "libmp3lame", "flags": "+qscale", "global_quality": "400"},
    "headless.mp3": {"codec": "libmp3lame", "b": "64k", "container_options": {"write_xing": "0", "id3v2_version": "0"}},
    "a.aac": {"codec": "aac"},
    "a.m4a": {"codec": "aac"},
    "streamable.m4a": {"codec": "aac", "container_options": {"movflags": "faststart"}},
    "a.mka": {"codec": "flac"},
}


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    """A sweep, whose pitch tells the time, over noise that comes and goes."""
    folder, time = tmp_path_factory.mktemp("sweeps"), np.arange(SECONDS * 48_000) / 48_000
    noise = np.random.default_rng(0).normal(0, 0.02, len(time)) * (0.1 + (time % 4 < 2))
    sound = 0.3 * np.sin(2 * np.pi * (START_HZ + HZ_PER_S * time / 2) * time) + noise
    return {
        name: write_sound(folder / name, np.column_stack([sound, sound]), 48_000, **options)
        for name, options in FORMATS.items()
    }


def read(path, rate=RATE):
    """The unbroken stretches, by the second at which they begin, and the gaps."""
    stream = AudioStream(path, rate)
    runs = groupby(stream, lambda chunk: chunk.stretch)
    return {start / rate: np.concatenate([chunk.samples for chunk in run]) for start, run in runs}, stream.gaps


def lateness_s(start_s, samples):
    """For each quarter of a second that holds the sweep: its place, less the time that its pitch tells."""
    pieces = samples[: len(samples) // 4000 * 4000].reshape(-1, 4000)
    power = np.abs(np.fft.rfft(pieces * np.hanning(4000))) ** 2
    near = np.abs(np.arange(2001) - power.argmax(axis=1)[:, None]) < 16
    pitch = 4 * (power * near) @ np.arange(2001) / (power * near).sum(axis=1).clip(1e-9)
    is_sweep = ((power * near).sum(axis=1) > 0.8 * power.sum(axis=1)) & (np.abs(pieces.std(axis=1) - 0.21) < 0.02)
    return (start_s + (np.arange(len(pieces)) + 0.5) / 4 - (pitch - START_HZ) / HZ_PER_S)[is_sweep]


def damaged(source, content):
    (path := source.with_stem("damaged")).write_bytes(content)
    return path


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("padding", [b"", bytes(5000), b"\xff" * 5000], ids=["whole", "zeros", "ones"])
def test_a_whole_file_has_no_gap_and_padding_is_no_damage(sweeps, name, padding):
    stretches, gaps = read(damaged(sweeps[name], sweeps[name].read_bytes() + padding))
    assert gaps == [] and len(stretches[0]) / RATE == pytest.approx(SECONDS, abs=0.06)
    assert len(lateness := lateness_s(0, stretches[0])) > 44 and np.abs(lateness).max() < 0.04


@pytest.mark.parametrize("name", FORMATS)
@given(st.integers(0, 10**6), st.sampled_from(["zeros", "ones", "junk", "cut"]))
def test_every_second_is_at_its_true_time_or_in_a_gap(sweeps, name, seed, kind):
    rng, content = np.random.default_rng(seed), bytearray(sweeps[name].read_bytes())
    start = int(rng.integers(len(content) // 50, len(content) * 0.85))
    size = int(len(content) * 10 ** rng.uniform(-3, -0.9))
    if kind == "cut":
        del content[start:]
    else:
        content[start : start + size] = {"zeros": bytes(size), "ones": b"\xff" * size, "junk": rng.bytes(size)}[kind]
    try:
        stretches, gaps = read(damaged(sweeps[name], content))
    except FieldzooError:  # nothing can be read without the index, or from less than the first block
        assert name == "a.m4a" or start < sweeps[name].stat().st_size / 8
        return
    # With neither a stated length nor a constant bit rate, that of a hole is an estimate.
    tolerance = 0.08 + (name == "a.aac") * 0.3 * SECONDS * size / len(content)
    for start_s, samples in stretches.items():
        assert np.abs(lateness_s(start_s, samples)).max(initial=0) < tolerance
    spans = sorted([*((s, s + len(samples) / RATE) for s, samples in stretches.items()), *gaps], key=lambda s: s[0])
    assert [span[0] for span in spans] == pytest.approx([0, *(span[1] for span in spans[:-1])], abs=0.002)
    if not (kind == "cut" and name == "headless.mp3"):  # that is a shorter recording, for all that it says
        assert spans[-1][1] is None or spans[-1][1] == pytest.approx(SECONDS, abs=tolerance + 0.08)


@pytest.mark.parametrize("name", ["constant.mp3", "variable.mp3", "a.aac", "a.flac", "opus.ogg", "a.mka"])
def test_files_that_were_joined_are_read_to_the_end(sweeps, name):
    stretches, gaps = read(damaged(sweeps[name], 2 * sweeps[name].read_bytes()))
    assert gaps == [] and len(stretches[0]) / RATE == pytest.approx(2 * SECONDS, abs=0.12)


def test_a_join_of_two_rates_keeps_both_at_their_pitch(sweeps, tmp_path):
    second = write_sound(tmp_path / "b.mp3", np.sin(np.pi * np.arange(44_100) / 11.025) / 2, 22_050, "libmp3lame")
    stretches, gaps = read(damaged(second, sweeps["constant.mp3"].read_bytes() + second.read_bytes()))
    assert gaps == [] and len(stretches[0]) / RATE == pytest.approx(SECONDS + 2, abs=0.15)
    assert np.abs(np.fft.rfft(stretches[0][-RATE:])).argmax() == 1000


@pytest.mark.parametrize("name", ["a.m4a", "a.aiff"])
def test_sound_past_the_end_that_a_header_gives_is_reported(sweeps, name):
    assert read(damaged(sweeps[name], 3 * sweeps[name].read_bytes()))[1] == [(pytest.approx(SECONDS, abs=0.05), None)]


def wav(samples, size=None, before=b"", after=b"", rate=RATE):
    layout = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16)
    sound = (np.asarray(samples) * 32768).astype("<i2").tobytes()
    body = b"WAVE" + layout + before + b"data" + struct.pack("<I", len(sound) if size is None else size) + sound + after
    return b"RIFF" + struct.pack("<I", len(body)) + body


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


@given(st.integers(0, 47_990) | st.sampled_from([0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]))
def test_a_wav_gives_all_its_sound_whatever_too_small_or_unknown_a_size_it_states(tmp_path_factory, size):
    (path := tmp_path_factory.getbasetemp() / "size.wav").write_bytes(wav(tone(900), size))
    stretches, gaps = read(path)
    assert gaps == [] and np.allclose(stretches[0], tone(900), atol=1e-4)


def test_notes_around_the_sound_are_neither_sound_nor_an_obstacle(tmp_path):
    latin1 = chunk(b"LIST", b"INFO" + chunk(b"ICMT", b"Gr\xfcn\0"))
    (path := tmp_path / "a.wav").write_bytes(wav(tone(900), None, latin1, chunk(b"guan", b"GUANO|Version: 1.0\nTE: 1")))
    stretches, gaps = read(path)
    assert gaps == [] and len(stretches[0]) == len(tone(900))


SILENCE_BLOCK = np.concatenate([np.tile([1, -1], 16), np.zeros(224)]) / 32768
THRESHOLD_NOTE = chunk(b"LIST", b"INFO" + chunk(b"ICMT", b"Amplitude threshold was 512.".ljust(448, b"\0")))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (wav(tone(900), after=chunk(b"guan", b"GUANO|Version: 1.0\nTE: 10\nSamplerate: 160000")), "time-expanded 10"),
        (wav([*tone(900)[:512], *SILENCE_BLOCK, *tone(900)], before=THRESHOLD_NOTE), "triggered.*expand it"),
        (2 * wav(tone(900)), "joined"),
    ],
    ids=["expanded", "triggered", "joined"],
)
def test_sound_that_is_not_stored_at_its_true_time_is_refused(tmp_path, content, cause):
    (path := tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(FieldzooError, match=cause):
        read(path)


def test_an_expanded_triggered_recording_is_read(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav([*tone(900), *np.zeros(RATE)], before=THRESHOLD_NOTE))
    assert len(read(path)[0][0]) == 2.5 * RATE


@pytest.mark.parametrize("signs", [(1, -1), (1, 1, -1, -0.8)])
def test_a_channel_in_opposite_phase_does_not_cancel_the_calls(tmp_path, signs):
    channels = np.column_stack([sign * tone(1000, seed=0) for sign in signs])
    channels += np.random.default_rng(0).normal(0, 0.003, channels.shape)
    from_file = read(write_sound(tmp_path / "a.wav", channels))[0][0]
    from_array = np.concatenate([chunk.samples for chunk in array_chunks(channels, RATE, RATE)])
    assert from_file.std() == pytest.approx(tone(1000).std(), rel=0.06)
    assert from_array == pytest.approx(from_file, abs=1e-4)
