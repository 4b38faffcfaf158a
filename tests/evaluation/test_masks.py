import numpy as np
import pytest
from PIL import Image

from tests.helpers import write_sequence
from tests.segmentation.test_segment import render_scene
from tracker.evaluation.protocols.davis import compute_boundary_accuracy, compute_region_similarity
from tracker.formats.regions import Mask


@pytest.mark.parametrize("seed", range(4))
def test_j_and_f_equal_those_of_the_davis_code_in_trackeval(seed):
    trackeval, rle = pytest.importorskip("trackeval"), pytest.importorskip("pycocotools.mask")
    random = np.random.default_rng(seed)
    noise = np.asarray(Image.fromarray(random.random((6, 8), np.float32)).resize((320, 240), Image.Resampling.BICUBIC))
    truth, mask = noise > 0.5, np.roll(noise, 2 * seed + 2, 1) > (0.55 if seed else 9)
    expected, found = ([rle.encode(np.asfortranarray(pixels, np.uint8))] for pixels in (truth, mask))
    metric = trackeval.metrics.JAndF()
    assert compute_boundary_accuracy(mask, truth) == pytest.approx(
        metric._compute_f([expected], [found], 0, 0, 0.008)[0]
    )
    assert compute_region_similarity(mask, truth) == pytest.approx(
        metric._compute_j([expected], [found], 1, 1, 1).item()
    )


def test_a_mask_is_written_as_the_toolkit_writes_it():
    pixels = np.zeros((12, 10), bool)
    pixels[7, 6:8], pixels[8, 5] = True, True
    assert str(Mask.encode(pixels)) == "m5,7,3,2,1,3,2"


def test_davis_is_scored_from_its_own_layout(segment, evaluate, tmp_path):
    for name in ("JPEGImages/480p/shapes", "Annotations/480p/shapes", "ImageSets/2017"):
        (tmp_path / "davis" / name).mkdir(parents=True)
    (tmp_path / "davis/ImageSets/2017/val.txt").write_text("shapes\n")
    for index, (frame, masks) in enumerate(map(render_scene, range(4))):
        Image.fromarray(frame[..., ::-1]).save(tmp_path / f"davis/JPEGImages/480p/shapes/{index:05}.jpg")
        labels = Image.fromarray((masks[0] + 2 * masks[1]).astype(np.uint8))
        labels.putpalette(bytes(range(256)) * 3)
        labels.save(tmp_path / f"davis/Annotations/480p/shapes/{index:05}.png")
    entries = evaluate("davis --preset segment,mask_size=128 --preset mosse")
    masks, boxes = (entry["protocols"]["davis"] for entry in entries.values())
    assert (list(masks["sequences"]), min(masks["j"], masks["f"]) > 0.9) == (["shapes_1", "shapes_2"], True)
    assert boxes["sequences"]["shapes_2"]["j"] == pytest.approx(np.pi / 4, abs=0.04)


def test_vot_masks_are_scored_as_masks(segment, evaluate, tmp_path):
    frames, masks = zip(*map(render_scene, range(4)), strict=True)
    write_sequence(directory := tmp_path / "vot/shapes", frames, [], "color", "groundtruth.txt")
    (directory / "groundtruth.txt").write_text("".join(f"{Mask.encode(pair[0])}\n" for pair in masks))
    (directory / "anchor.value").write_text("1\n0\n0\n-1\n")
    (entry,) = evaluate("vot --preset segment,mask_size=128").values()
    assert entry["protocols"]["unsupervised"]["accuracy"] > 0.9
    assert next((tmp_path / "results").glob("*/baseline/shapes/shapes_00000003.txt")).read_text().startswith("1\nm")
