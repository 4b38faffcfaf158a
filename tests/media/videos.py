"""Video files as cameras and editors write them, made without the package's writer."""

from fractions import Fraction

import av
import numpy as np


def create_numbered_image(index):
    """Its left half shows the bits of `index` as stripes. The noise gives every frame a packet of some size."""
    image = np.random.default_rng(index).integers(0, 256, (48, 64, 3), np.uint8)
    image[:, :32] = 255 * (index >> np.arange(48) // 8 & 1)[:, None, None]
    return image


def read_number(image):
    return int((image[4::8, 12, 0] > 127) @ 2 ** np.arange(6))


def encode_video(
    path, images, times=None, codec="libx264", options=None, audio=None, prepare=None, **container_options
):
    """`times` are in milliseconds, 40 apart by default. `audio` is a codec and a duration, of a tone after 0.5 s."""
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream(codec, 25, options or {})
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.pix_fmt = {"mjpeg": "yuvj420p", "ffv1": "gray16le"}.get(codec, "yuv420p")
        stream.cctx.gop_size, time_base = 12, Fraction(1, 1000 if times else 25)
        stream.cctx.time_base = time_base
        if prepare:
            prepare(stream)
        if audio:
            sound, seconds = container.add_stream(audio[0], 48000, layout="mono"), np.arange(48000 * audio[1]) / 48000
            samples = (9000 * np.sin(2 * np.pi * 440 * seconds) * (seconds >= 0.5)).astype(np.int16)
            frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
            frame.sample_rate, frame.pts = 48000, 0
            container.mux([*sound.encode(frame), *sound.encode(None)])
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "gray16le" if codec == "ffv1" else "bgr24")
            frame.pts, frame.time_base = times[index] if times else index, time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def zero_packet(path, index, header_size=0):
    """Overwrite a video packet with zeros, and `header_size` bytes of its container before it."""
    with av.open(str(path)) as container:
        packet = sorted((p for p in container.demux(video=0) if p.size), key=lambda p: p.pts)[index]
    with path.open("r+b") as file:
        file.seek(packet.pos - header_size)
        file.write(bytes(packet.size + header_size))
