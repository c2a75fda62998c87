"""From waveform to spectrogram."""

import pytest
import torch
import torchaudio
from hypothesis import given
from hypothesis import strategies as st

from fieldzoo.zoo.frontends.spectrograms import LogMel, MelBands


@pytest.mark.parametrize(("n_fft", "hop", "f_max"), [(1024, 384, 14000), (512, 512, 16000), (256, 100, 3000)])
def test_the_factorised_spectrum_matches_torchaudio(n_fft, hop, f_max):
    waveform = torch.randn(3, 9000, generator=torch.Generator().manual_seed(0))
    reference = torchaudio.transforms.MelSpectrogram(32000, n_fft, None, hop, 200, f_max, n_mels=20, center=False)
    ours = MelBands(32000, n_fft, hop, 20, 200, f_max)(waveform)
    torch.testing.assert_close(ours.log(), reference(waveform).transpose(1, 2).log(), atol=1e-4, rtol=0)


@given(st.integers(4, 60), st.integers(0, 60), st.sampled_from([1e-4, 1e-2, 1]))
def test_padding_a_clip_does_not_change_how_its_sound_looks(frames, padding, gain):
    band = {"sample_rate": 16000, "f_min": 200, "f_max": 7000}
    plain, skipping = (LogMel(1e-6, 256, 16, 256, skip_silence=skip, **band) for skip in (False, True))
    clip = gain * torch.randn(2, frames * 256, generator=torch.Generator().manual_seed(0))
    planes = skipping(torch.nn.functional.pad(clip, (0, padding * 256)))
    torch.testing.assert_close(planes[:, :, :frames], plain(clip), atol=1e-4, rtol=0)
    assert not planes[:, 0, frames:].any() and skipping(0 * clip).isfinite().all()
