"""A backend that checks every operation of another one against the reference, on the arguments of real steps."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch

from tests.helpers import create_texture
from tracker import Config
from tracker.core.state import FRAME_METADATA
from tracker.ops import reference, tables
from tracker.ops.frames import Frame
from tracker.ops.mosse import compose_mosse
from tracker.ops.state import State, list_tensors, map_tensors
from tracker.ops.tables import ROW, Table

# Irregular shapes, and between them every operation and branch.
CONFIGS = {
    "default": Config(),
    "small": Config(grid=18, channels=5, upsample=3, scale_count=7, history=2, interval=1, iterations=2),
    "mosse": Config.preset("mosse", grid=22),
    "bacf": Config.preset("bacf", grid=20),
    "wide": Config(grid=36, channels=17, scale_count=33, attention="tree", interval=3, search=3, recover=False),
    "sct": Config.preset("sct", grid=16, channels=4, history=3, scale="none"),
}
# The task of each operation that has no `task` argument.
TASKS = {
    "update_trees": tables.TREE,
    "record_peaks": tables.LOCATE,
    "update_templates": tables.LEARN,
    "update_mosse": tables.LEARN,
    "solve_filters": tables.SOLVE,
    "measure_scale": tables.SCALE,
    "update_scale": tables.SCALE,
    "encode_crops": tables.REFINE,
    "predict_deltas": tables.REFINE,
    "update_reference_maps": tables.REFINE,
    "measure_rotation": tables.REFINE,
    "update_rings": tables.REFINE,
    "update_histograms": tables.COLORS,
    "score_colors": tables.LOCATE,
    **dict.fromkeys(("embed_regions", "predict_votes", "add_votes", "record_votes", "update_embeddings"), tables.MATCH),
    "store_appearance": tables.STORE,
}
# These quantize pixels, so rounding can move a pixel to the next bin.
QUANTIZING = {"compute_features", "encode_crops", "score_colors"}
MAX_QUANTIZED_FRACTION = 0.004


def clone_arguments(arguments):
    """A tensor that appears twice is cloned once."""
    clone = cache(torch.clone)
    return [map_tensors(a, clone) if isinstance(a, State) else clone(a) if torch.is_tensor(a) else a for a in arguments]


def flatten_tensors(values):
    for value in values:
        if isinstance(value, State):
            yield from list_tensors(value)
        elif isinstance(value, torch.Tensor) and value.numel():
            yield value


def select_rows(tensor, mask):
    return tensor.unflatten(0, (len(mask), -1))[mask] if len(tensor) % len(mask) == 0 else tensor


def assert_matches(actual, expected, name, *, may_quantize=False):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
    if actual.is_floating_point() or actual.is_complex():
        tolerance = 1e-4 * expected.nan_to_num(0, 0, 0).abs().amax() + 1e-6 if expected.numel() else 0
        is_wrong = ~(((actual - expected).abs() <= tolerance) | (actual == expected))
    else:
        is_wrong = actual != expected
    limit = MAX_QUANTIZED_FRACTION * is_wrong.numel() * may_quantize
    assert is_wrong.sum() <= limit, (
        f"{name}: {actual[is_wrong][:6]} != {expected[is_wrong][:6]}, {is_wrong.sum()} times"
    )


class CheckedBackend:
    READS_ADDRESSES = True

    def __init__(self, backend):
        self.backend, self.checked = backend, set()
        self.sample_patches = backend.sample_patches  # test_sampling.py checks it on every kind of frame.

    def locate_mosse(self, batch, *arguments):
        """The composition checks each part, and then the backend's own operation must equal it."""
        expected_batch, copies = replace(batch, rows=Table(batch.rows.memory.clone(), ROW)), clone_arguments(arguments)
        expected, mask = compose_mosse(self, expected_batch, *copies), batch.get_mask(tables.LOCATE)
        result = self.backend.locate_mosse(batch, *arguments)
        for actual, copy in ((result, expected), (arguments[3], copies[3])):
            assert_matches(actual[mask], copy[mask], "locate_mosse")
        for field in ("offset", "psr", "target_box"):
            assert_matches(batch.rows[field][mask], expected_batch.rows[field][mask], f"locate_mosse's {field}")
        return result

    def __getattr__(self, name):
        return lambda batch, *arguments, **options: self.check_operation(name, batch, arguments, options)

    def check_operation(self, name, batch, arguments, options):
        mask = batch.get_mask(TASKS.get(name) or arguments[0])
        expected_batch = replace(batch, rows=Table(batch.rows.memory.clone(), ROW))
        originals, copies = clone_arguments(arguments), clone_arguments(arguments)
        result = getattr(self.backend, name)(batch, *arguments, **options)
        expected = getattr(reference, name)(expected_batch, *copies, **options)
        outputs = (flatten_tensors(value if isinstance(value, tuple) else [value]) for value in (result, expected))
        for actual_output, expected_output in zip(*outputs, strict=True):
            pair = select_rows(actual_output, mask), select_rows(expected_output, mask)
            assert_matches(*pair, f"{name}'s result", may_quantize=name in QUANTIZING)
        if name != "normalize_intensity":  # It may overwrite its argument.
            for actual, copy in zip(flatten_tensors(arguments), flatten_tensors(copies), strict=True):
                assert_matches(select_rows(actual, mask), select_rows(copy, mask), f"{name}'s argument")
        for states in ([a for a in values if isinstance(a, State)] for values in (arguments, copies)):
            before = flatten_tensors(a for a in originals if isinstance(a, State))
            for tensor, original in zip(flatten_tensors(states), before, strict=True):
                assert torch.equal(tensor[~mask], original[~mask]), f"{name} changed a skipped row"
        unspecified = {"secondary_peak", "distractor_box"} if name == "record_peaks" and not arguments[-1] else set()
        for field in set(ROW.names) - unspecified:
            assert_matches(batch.rows[field][mask], expected_batch.rows[field][mask], f"{name}'s {field}")
        if mask.any():
            self.checked.add(name)
        return result


def create_frame(index, device):
    """A moving texture with noise, which breaks the ties between channels and between peaks."""
    noise = np.random.default_rng(index).random((90, 120, 3), np.float32)
    pixels = create_texture(110, 150)[index : index + 90, 2 * index : 2 * index + 120] / np.float32(280) + noise / 12
    return Frame(torch.from_numpy(pixels).to(device))


def run_steps(engine, step_count):
    """Track targets in different phases, one of them beyond the frame's corner. Then lose the first."""
    metadata = np.zeros(1, FRAME_METADATA)
    engine.add_targets(create_frame(0, engine.device), 0, np.array([[45.3, 30.6, 27, 19], [-6, 70, 21, 30]]), 0)
    engine.targets["frame_count"][1] = 2
    for index in range(1, step_count + 1):
        if index == step_count:
            engine.targets["missed_frames"][0] = 9
        engine.track_frame([create_frame(index, engine.device)], metadata)
