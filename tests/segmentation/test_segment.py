import json
import pickle
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from tests.hard_scenes import create_texture
from tests.helpers import read_images, write_video
from tracker import Config, DetectionTracker, MultiTracker, Tracker
from tracker.annotation import Direction
from tracker.annotation.editor import Editor
from tracker.annotation.tracking import Job
from tracker.boxes import compute_mask_bounds
from tracker.media.sources import open_source
from tracker.segmentation.network import Network
from tracker.segmentation.weights import load_model

BACKGROUND = (create_texture(np.random.default_rng(0), 240, 320) * 0.4 + 60).astype(np.uint8)


@cache
def render_scene(index):
    """A red ellipse that moves and turns, and a blue disc. Returns the frame and both masks."""
    masks, frame = np.zeros((2, 240, 320), np.uint8), BACKGROUND.copy()
    cv2.ellipse(masks[0], (90 + 3 * index, 100), (40, 20), 30 + 3 * index, 0, 360, 1, -1)
    cv2.circle(masks[1], (250, 180 - index), 25, 1, -1)
    frame[masks[0] > 0], frame[masks[1] > 0] = (40, 60, 220), (230, 140, 30)
    return frame, masks > 0


def compute_mask_iou(first, second):
    return (first & second).sum() / (first | second).sum()


FRAME, (MASK, OTHER_MASK) = render_scene(0)
BOX = compute_mask_bounds(MASK)


@pytest.mark.parametrize(
    "prompt", [BOX, MASK, torch.from_numpy(MASK * 255), (90, 100)], ids=["box", "mask", "tensor", "point"]
)
def test_the_mask_and_the_box_follow_the_object(segment, prompt):
    tracker = Tracker(replace(segment, mask_interval=3), "cpu")
    tracker.init(FRAME, prompt)
    assert compute_mask_iou(tracker.get_mask(), MASK) > 0.9
    for frame, (mask, _) in map(render_scene, range(1, 7)):
        result = tracker.update(frame)
        assert (result.mask.dtype, compute_mask_iou(result.mask, mask) > 0.88) == (bool, True)
    assert result.box == pytest.approx(compute_mask_bounds(mask), abs=2.5)


def test_the_network_agrees_with_a_session_of_transformers(segment):
    from transformers import Sam2VideoInferenceSession

    model = load_model(segment.weights, 128, torch.device("cpu"))
    network, session = Network(model), Sam2VideoInferenceSession(None, 128, 128, "cpu", "cpu", "cpu", torch.float32)
    points, labels = torch.tensor([[[30.0, 45], [102, 101]]]), torch.tensor([[2, 3]])
    session.add_point_inputs(session.obj_id_to_idx(0), 0, {"point_coords": points[None], "point_labels": labels[None]})
    session.obj_with_new_inputs, memories = [0], []
    for index in range(4):
        crop = torch.from_numpy(render_scene(index)[0][26:154, 24:152] / np.float32(255))
        pixels = (crop.flip(2) - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
        expected = model(session, index, pixels.permute(2, 0, 1)).pred_masks[0, 0]
        # A second row with another image must not affect the first.
        features = network.encode_images(torch.stack([crop, crop.flip(0)]).permute(0, 3, 1, 2))
        if index:
            prediction = network.segment_frames(features, list(zip(*memories, strict=True)), torch.full((2,), index))
        else:
            prediction = network.segment_prompts(features, points.repeat(2, 1, 1), labels.repeat(2, 1))
        memories.append(network.encode_memories(features, prediction, is_prompted=not index))
        # transformers rounds its memory to bfloat16.
        assert (prediction.logits[0] - expected).abs().max() < (0.05 if index else 1e-3)


def test_a_box_on_part_of_an_object_stays_on_that_part(segment):
    # A face on a head of the same color.
    frame, tracker = FRAME.copy(), Tracker(segment, "cpu")
    for point in ((242, 174), (258, 174), (250, 188)):
        cv2.circle(frame, point, 4, (120, 60, 0), -1)
    tracker.init(frame, (232, 162, 36, 36))
    results = [tracker.update(np.roll(frame, -2 * index, 0)) for index in range(1, 7)]
    assert results[-1].box == pytest.approx((232, 150, 36, 36), abs=2)
    assert compute_mask_bounds(results[-1].mask)[2] > 42


def test_an_absent_object_has_an_empty_mask_and_stays_out_of_the_memory(segment):
    tracker = Tracker(segment, "cpu")
    tracker.init(FRAME, BOX)
    results = [tracker.update(frame) for frame in (FRAME, BACKGROUND, BACKGROUND, BACKGROUND, FRAME)]
    assert [(r.visible, r.mask.any()) for r in results] == [(True, True), *[(False, False)] * 3, (True, True)]
    assert len(tracker.__getstate__()["masks"][0]["tokens"]) == 3


def test_masks_label_the_tree(segment):
    # A bar along the box's diagonal, on a background that differs inside the box, where box labels take it for the bar.
    frame, mask = BACKGROUND.copy(), np.zeros((240, 320), np.uint8)
    frame[85:155, 125:195] = 60, 200, 60
    frame[cv2.line(mask, (130, 90), (190, 150), 1, 12) > 0] = 40, 60, 220
    corners = []
    for config in (segment, Config()):
        tracker = Tracker(config, "cpu")
        tracker.init(frame, mask)
        for _ in range(6):
            tracker.update(frame)
        corners.append(tracker.attention_map().values[13, 18])
    assert corners[0] < corners[1] / 2


def test_a_batch_has_bounded_state_and_pickles(segment):
    tracker, sizes = MultiTracker(segment, "cpu"), []
    tracker.add_targets(FRAME, [BOX, (10, 10, 30, 30), compute_mask_bounds(OTHER_MASK)])
    tracker.remove(1)
    for frame, masks in map(render_scene, range(1, 9)):
        results = pickle.loads(pickle.dumps(tracker.update(frame)))
        assert all(compute_mask_iou(results[key].mask, mask) > 0.9 for key, mask in zip((0, 2), masks, strict=True))
        sizes.append(len(pickle.dumps(tracker)))
    assert sizes[4] < sizes[5] == sizes[7]
    copy, frame = pickle.loads(pickle.dumps(tracker)).to("cpu"), render_scene(9)[0]
    first, second = tracker.update(frame)[2], copy.update(frame)[2]
    assert (first, first.mask.tolist()) == (second, second.mask.tolist())
    tracker.correct(0, FRAME, compute_mask_bounds(OTHER_MASK))
    assert compute_mask_iou(tracker.get_mask(0), OTHER_MASK) > 0.9


def test_the_host_code_for_a_gpu_gives_the_same_mask(segment, simulate_gpu):
    def track_object():
        tracker = Tracker(replace(segment, mask_interval=2), "cpu")
        tracker.init(FRAME, BOX)
        return [tracker.update(render_scene(index)[0]).mask for index in range(1, 4)][-1]

    expected = track_object()
    simulate_gpu()
    assert compute_mask_iou(track_object(), expected) > 0.995


def test_other_presets_take_a_mask_for_its_bounds():
    tracker = Tracker("mosse", "cpu")
    tracker.init(FRAME, MASK)
    result = tracker.update(FRAME)
    assert (result.box, result.mask, tracker.get_mask()) == (pytest.approx(BOX, abs=1), None, None)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [(MASK[:100], r"shape \(100, 320\)"), (MASK * 0, "empty"), (MASK * 0.7, "threshold"), ((400, 9), "outside")],
)
def test_bad_prompts_are_refused(segment, prompt, message):
    with pytest.raises(ValueError, match=message):
        Tracker(segment, "cpu").init(FRAME, prompt)


def test_what_is_missing_is_named(monkeypatch, tmp_path, segment):
    with pytest.raises(ValueError, match="has no masks"):
        DetectionTracker(segment)
    with pytest.raises(ValueError, match=r"holds no config\.json"):
        Tracker(replace(segment, weights=str(tmp_path)))
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_text("{}")
    with pytest.raises(ValueError, match=r"not a SAM 2\.1 video model"):
        Tracker(replace(segment, weights=str(tmp_path)))
    monkeypatch.setattr("tracker.segmentation.weights.find_spec", lambda _: None)
    with pytest.raises(ValueError, match=r"pip install '\.\[segment\]'"):
        Tracker(replace(segment, mask_size=160))


def test_track_writes_and_blurs_masks(segment, run, tmp_path):
    coco = pytest.importorskip("pycocotools.coco")
    write_video(tmp_path / "clip.mp4", [render_scene(index)[0] for index in range(4)])
    line = f"track clip.mp4 --box {','.join(map(str, compute_mask_bounds(render_scene(1)[1][0])))}@1 --direction both"
    assert "need --preset segment" in run(f"{line} --out masks/")[2]
    assert run(f"{line} --preset segment --set mask_size=128 --out masks/ --out a.json --blur --video b.mp4")[0] == 0
    data = coco.COCO(tmp_path / "a.json")
    for index, annotation in enumerate(json.loads((tmp_path / "a.json").read_text())["annotations"]):
        labels = np.asarray(Image.open(tmp_path / f"masks/frame_{index:06}.png"))
        assert (data.annToMask(annotation) == labels).all()
        assert compute_mask_iou(labels == 1, render_scene(index)[1][0]) > 0.9
    original, blurred = (read_images(tmp_path / name)[3].astype(int) for name in ("clip.mp4", "b.mp4"))
    changes = np.abs(original - blurred).max(2)
    assert (index, changes[labels == 1].mean() > 15, changes[135:150, 50:65].mean() < 4) == (3, True, True)


def test_a_click_in_the_window_selects_an_object(segment, tmp_path):
    write_video(tmp_path / "clip.mp4", [FRAME] * 2)
    job = Job(open_source(tmp_path / "clip.mp4"), range(2), {}, Direction.BOTH, lambda: MultiTracker(segment, "cpu"))
    editor = Editor(job, None, lambda: None)
    before = editor.render_view()
    for _ in range(2):
        editor.handle_press((180, 200))
        editor.handle_release((180, 200))
    assert [target.keyframes[0] for target in job.targets.values()] == [pytest.approx(BOX, abs=2)]
    assert editor.render_view()[200, 180, 1] > before[200, 180, 1] + 40
