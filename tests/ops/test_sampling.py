import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates

from tracker.ops.frames import Frame
from tracker.ops.tables import FRAME, LOCATE, Batch, Table
from tracker.runtime.float_frames import FloatBinder

# Each type's range of test values, and its `value_range`.
PIXEL_TYPES = {
    "uint8": ((0, 255), None),
    "uint8 in a range": ((0, 255), (30.0, 200.0)),
    "uint16": ((0, 65535), None),
    "int16": ((-9000, 9000), (-8000.0, 7000.0)),
    "float16": ((-0.1, 1.2), None),
    "bfloat16": ((-0.1, 1.2), None),
    "float32": ((-30, 90), (-20.0, 80.0)),
    "float64": ((-0.1, 1.2), None),
}
# Views of a (24, 32, 4) tensor.
LAYOUTS = {
    "packed": lambda pixels: pixels[..., :3].contiguous(),
    "alpha": lambda pixels: pixels,
    "alpha first": lambda pixels: pixels[..., 1:],
    "padded rows": lambda pixels: pixels[..., :3].contiguous()[2:-1, 3:-4],
    "planar": lambda pixels: pixels.permute(2, 0, 1).contiguous().permute(1, 2, 0),
    "gray": lambda pixels: pixels[::2, ::3, 1:2],
    "one row": lambda pixels: pixels[:1, :, :3].contiguous(),
    "one pixel": lambda pixels: pixels[:1, :1, :3].contiguous(),
}
# The second hangs over a corner, and the third is wholly outside.
BOXES = np.array([[15.3, 9.1, 17, 11], [30, 1, 25, 40], [-50, 70, 9, 9]])
FACTORS = (1.0, 1.0), (0.3, 1.7)


def sample_patches(backend, frames, boxes, size, factors=((1.0, 1.0),), gray=False, field="search_box"):
    """Row i samples frame i."""
    batch = backend.create_batch(len(boxes), camera=range(len(boxes)), **{field: boxes})
    records, pixels = np.array([frame.describe() for frame in frames], FRAME), None
    if not backend.ops.READS_ADDRESSES:
        binder = FloatBinder(backend.device)
        binder.bind_frames(frames)
        binder.describe_rows(Table(batch.rows.memory.cpu(), batch.rows.dtype).records, records, records)
        pixels = binder.pixels
    table = Table.from_records(records, backend.device)
    return backend.ops.sample_patches(Batch(batch.rows, table, table, pixels), LOCATE, field, size, factors, gray).cpu()


def resample_with_scipy(frame, box, size):
    pixels = frame.pixels.cpu().double().numpy() if torch.is_tensor(frame.pixels) else frame.pixels
    low, high = frame.value_range or (0, {torch.uint8: 255, torch.uint16: 65535}.get(frame.pixels.dtype, 1))
    intensities = np.nan_to_num((pixels[..., :3] - low) / (high - low)).clip(0, 1) * np.ones(3)
    steps = (np.arange(size) + 0.5) / size - 0.5
    points = np.meshgrid(box[1] - 0.5 + box[3] * steps, box[0] - 0.5 + box[2] * steps, indexing="ij")
    planes = [map_coordinates(intensities[..., channel], points, order=1, mode="nearest") for channel in range(3)]
    return planes[::-1] if frame.is_rgb else planes


@pytest.mark.parametrize("pixel_type", PIXEL_TYPES)
def test_every_type_and_layout_agrees_with_scipy(backend, pixel_type):
    limits, value_range = PIXEL_TYPES[pixel_type]
    values = torch.from_numpy(np.random.default_rng(0).uniform(*limits, (24, 32, 4)))
    if "float" in pixel_type:
        values[8, 12:15] = torch.tensor([np.nan, np.inf, -np.inf])[:, None]
    pixels = values.to(getattr(torch, pixel_type.split()[0])).to(backend.device)
    frames = [Frame(view(pixels), is_rgb, value_range) for view in LAYOUTS.values() for is_rgb in (False, True)]
    boxes = np.resize(BOXES, (len(frames), 4))
    expected = [resample_with_scipy(f, b * (1, 1, *k), 9) for f, b in zip(frames, boxes, strict=True) for k in FACTORS]
    np.testing.assert_allclose(sample_patches(backend, frames, boxes, 9, FACTORS), expected, atol=2e-5)


def test_gray_patches_and_relative_boxes(backend):
    frame = Frame(backend.create_tensor(np.random.default_rng(0).integers(0, 256, (20, 30, 3)), np.uint8), is_rgb=True)
    patches = sample_patches(backend, [frame], [[0.75, 0.25, 0.5, 0.5]], 23, gray=True, field="background_box")
    expected = np.tensordot([0.114, 0.587, 0.299], resample_with_scipy(frame, (22.5, 5, 15, 10), 23), 1)
    np.testing.assert_allclose(patches[0, 0], expected, atol=2e-5)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("channel_count", [1, 3])
def test_wild_coordinates_stay_inside_the_frame(backend, channel_count):
    guarded = backend.create_tensor(np.full((9, 9, channel_count), 255), np.uint8)
    guarded[2:7] = 0
    boxes = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30])[:, None] * np.ones(4)
    assert not sample_patches(backend, [Frame(guarded[2:7])] * 5, boxes, 4).nan_to_num(0).any()
