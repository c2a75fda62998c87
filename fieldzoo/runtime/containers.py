"""Open sound and video files, and decode them past any damage."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from fieldzoo.runtime.errors import FieldzooError

# Naming the containers keeps FFmpeg from following a playlist that poses as a recording.
CONTAINERS = (
    "wav,w64,aiff,au,caf,voc,sox,nistsphere,s16le,flac,wv,ape,tta,ogg,mp3,aac,ac3,eac3,amr,dss,"
    "mov,matroska,avi,asf,flv,mpegts,mpeg,mpegvideo,h264,hevc,m4v,dhav,mxf,dv,yuv4mpegpipe"
)


def open_container(source: Path | str, kind: str, **arguments: Any) -> InputContainer:
    """`kind` is the word for the content, in messages."""
    # An absolute path is never mistaken for a protocol.
    address = str(source.absolute()) if isinstance(source, Path) else source
    options = {"format_whitelist": CONTAINERS} | arguments.pop("options", {})
    try:
        return av.open(address, "r", container_options=options, **arguments)
    except av.FFmpegError as error:
        empty = isinstance(source, Path) and source.is_file() and source.stat().st_size == 0
        raise FieldzooError("the file is empty" if empty else f"not readable as {kind}: {error.strerror}") from error


def holds_stream(path: Path, kind: str) -> bool:
    """Whether a file of unknown suffix is surely a container with a decodable `audio` or `video` stream."""
    try:
        with open_container(path, kind) as container:
            streams = [stream for stream in getattr(container.streams, kind) if not is_cover_art(stream)]
            # Up to 50, FFmpeg has guessed from the suffix. It never scores a short transport stream any higher.
            is_sure = container.probe_score > 50 or container.format.name == "mpegts"
            return is_sure and bool(streams) and streams[0].cctx is not None
    except FieldzooError:
        return False


def is_cover_art(stream: Any) -> bool:
    return bool(stream.disposition & av.stream.Disposition.attached_pic)


def decode_packets(container: InputContainer, stream: Any) -> Iterator[tuple[Any, list[Any] | None]]:
    """Yield each packet with its frames, or with None if it is damaged.

    Where the container itself cannot be followed any further, the last pair is None and None.
    """
    try:
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                frames = None
            yield packet, frames
    except (av.FFmpegError, IndexError) as error:  # PyAV raises the latter where junk looks like a new stream
        yield av.Packet(), _flushed(stream)
        if not isinstance(error, BlockingIOError):  # how padding ends a transport stream
            yield None, None


def _flushed(stream: Any) -> list[Any] | None:
    try:
        return stream.decode(None)
    except av.FFmpegError:
        return None


def stated_seconds(container: InputContainer, stream: Any) -> float | None:
    """The length that the file's header gives, as opposed to FFmpeg's guess from its size."""
    if container.duration_estimation_method != "stream":
        return None
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return container.duration / av.time_base if container.duration and len(container.streams) == 1 else None
