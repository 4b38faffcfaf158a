import numpy as np
import pytest

from tests.helpers import write_sequence, write_video
from tracker.evaluation.datasets import catalog
from tracker.evaluation.datasets.discovery import open_benchmark
from tracker.evaluation.protocols import create_protocols, list_official_protocols

BLANK, BOX = np.zeros((8, 8, 3), np.uint8), [2, 3, 4, 5]


def touch_images(directory, numbers):
    directory.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (directory / f"{number:04}.jpg").touch()


def write_truth(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("2,3,4,5\n" * rows)


def get_image_range(sequence):
    return int(sequence.frames.names[sequence.first_frame][:-4]), int(sequence.frames.names[-1][:-4])


def list_names(root, **options):
    return [sequence.name for sequence in open_benchmark(root, **options).sequences]


def test_layouts_and_their_origins(tmp_path):
    write_sequence(tmp_path / "Pair", [BLANK] * 11, [BOX] * 11, truth="groundtruth_rect.2.txt")
    (tmp_path / "Pair/groundtruth_rect.1.txt").touch()
    write_sequence(tmp_path / "new", [BLANK] * 11, [BOX] * 11, "color", "groundtruth.txt")
    write_sequence(tmp_path / "old", [BLANK] * 11, [BOX] * 11, ".", "GroundTruth.TXT")
    found = open_benchmark(tmp_path).sequences
    assert [(s.name, s.origin) for s in found] == [("new", 0), ("old", 0), ("Pair-2", 1)]
    assert found[0].frames.names == tuple(f"{number}.png" for number in range(1, 12))
    assert list_names(tmp_path / "old") == list_names(tmp_path, names=["OLD"]) == ["old"]


@pytest.mark.parametrize(
    ("name", "images", "rows", "expected"),
    [
        ("David", (1, 770), 471, (300, 770)),
        ("David", (300, 770), 471, (300, 770)),
        ("football1", (1, 81), 74, (1, 74)),
        ("Diving", (1, 231), 215, (1, 215)),
        ("BlurCar1", (247, 988), 742, (247, 988)),
        ("Tiger1", (1, 354), 354, (6, 354)),
        ("Tiger1", (1, 354), 349, (6, 354)),
    ],
)
def test_otb_frame_ranges(name, images, rows, expected, tmp_path):
    touch_images(tmp_path / name / "img", range(images[0], images[1] + 1))
    write_truth(tmp_path / name / "groundtruth_rect.txt", rows)
    (sequence,) = open_benchmark(tmp_path).sequences
    assert get_image_range(sequence) == expected
    assert sequence.attributes


def test_otb_subsets_and_spellings(tmp_path):
    for target in catalog.load_otb_targets().values():
        write_truth(tmp_path / f"{catalog.list_otb_spellings(target.name)[-1]}.txt", target.frame_count)
    whole = open_benchmark(tmp_path, allow_labels_only=True)
    assert {name: len(members) for name, members in whole.subsets.items()} == {
        "otb2013": 51,
        "otb50": 50,
        "otb100": 100,
    }
    # The published total has Tiger1's five skipped rows.
    assert sum(map(len, whole.sequences)) + 5 == 59_040
    (tmp_path / "Jogging.2.txt").unlink()
    part = open_benchmark(tmp_path, subset="OTB2013", allow_labels_only=True)
    assert (len(part.sequences), list(part.errors)) == (50, ["Jogging-2"])


def test_otb_metadata_applies_only_to_its_own_sequences(tmp_path):
    for name, rows in (("Twinnings", 472), ("Basketball", 30)):
        touch_images(tmp_path / name / "img", range(rows))
        (tmp_path / name / "groundtruth_rect.txt").write_text("2,3,4,5\n" * (rows - 1) + "0,0,0,0\n")
    other, real = open_benchmark(tmp_path).sequences
    assert (real.scored_frames.sum(), sorted(real.attributes)) == (472, ["OPR", "SV"])
    assert (other.scored_frames.sum(), other.attributes) == (29, {})


def test_vot(tmp_path):
    root = tmp_path / "VOT2019/sequences"
    for name in ("b", "a", "unlisted"):
        touch_images(root / name / "rgb", range(1, 4))
        write_truth(root / name / "groundtruth.txt", 3)
        (root / name / "sequence").write_text("channels.color=rgb/%08d.jpg\r\nfps=30\r\n")
    (root / "a/occlusion.tag").write_text("0\n1\n")
    (root / "list.txt").write_text("b\r\n\r\na\r\ngone\r\n")
    benchmark = open_benchmark(root)
    assert ([s.name for s in benchmark.sequences], list(benchmark.errors)) == (["b", "a"], ["gone"])
    assert benchmark.sequences[1].attributes["occlusion"].tolist() == [False, True, False]
    reset = create_protocols(benchmark)["reset"]
    assert (list_official_protocols(benchmark)[0], reset.low, reset.high) == ("reset", 46, 291)
    (root / "a/groundtruth.txt").write_text("2,3,4,5\nnan,nan,nan,nan\n2,3,4,5\n")
    assert list_official_protocols(open_benchmark(root)) == ["longterm"]
    (root / "a/anchor.value").write_text("1\n0\n-1\n")
    assert list_official_protocols(open_benchmark(root))[0] == "anchor"


def test_got10k(tmp_path):
    for split, rows in (("val", 3), ("test", 1)):
        name = f"GOT-10k_{split.title()}_000001"
        touch_images(tmp_path / split / name, range(1, 4))
        write_truth(tmp_path / split / name / "groundtruth.txt", rows)
        (tmp_path / split / "list.txt").write_text(name)
    (tmp_path / "val/GOT-10k_Val_000001/cover.label").write_text("8\n0\n3\n")
    (val,), (test,) = (open_benchmark(tmp_path, subset=subset).sequences for subset in (None, "test"))
    assert (val.visible.tolist(), val.is_withheld) == ([True, False, True], False)
    assert (len(test), test.is_withheld) == (3, True)
    assert list_official_protocols(open_benchmark(tmp_path / "val")) == ["got10k"]


def test_lasot(tmp_path):
    for name in ("airplane-1", "airplane-2"):
        directory = tmp_path / "airplane" / name
        touch_images(directory / "img", range(1, 5))
        write_truth(directory / "groundtruth.txt", 4)
        (directory / "full_occlusion.txt").write_text("0,1,0,0")
        (directory / "out_of_view.txt").write_text("0,0,0,1")
    first, _ = open_benchmark(tmp_path).sequences
    assert (first.visible.tolist(), first.scored_frames.all()) == ([True, False, True, False], True)
    assert (list_names(tmp_path, subset="train"), len(open_benchmark(tmp_path, subset="test").errors)) == (
        ["airplane-2"],
        279,
    )
    (tmp_path / "testing_set.txt").write_text("airplane-2\n")
    assert list_names(tmp_path) == ["airplane-2"]


@pytest.mark.parametrize(
    ("labels", "videos", "images", "name", "expected"),
    [
        ("UAV123", "UAV123", 2437, "bird1_2", (775, 1477)),
        ("UAV20L", "UAV123", 2437, "bird1", (1, 2437)),
        ("UAV123_10fps", "UAV123_10fps", 813, "bird1_2", (259, 493)),
    ],
)
def test_uav123(labels, videos, images, name, expected, tmp_path):
    touch_images(tmp_path / "data_seq" / videos / "bird1", range(1, images + 1))
    write_truth(tmp_path / "anno" / labels / f"{name}.txt", expected[1] - expected[0] + 1)
    assert get_image_range(open_benchmark(tmp_path, subset=labels).sequences[0]) == expected


def test_tc128(tmp_path):
    touch_images(tmp_path / "Ball_ce/img", range(1, 10))
    write_truth(tmp_path / "Ball_ce/Ball_ce_gt.txt", 4)
    (tmp_path / "Ball_ce/Ball_ce_frames.txt").write_text("3,6")
    assert get_image_range(open_benchmark(tmp_path).sequences[0]) == (3, 6)


def test_a_video_uses_otbs_frame_ranges(tmp_path):
    write_truth(tmp_path / "Football1/groundtruth_rect.txt", 74)
    write_video(tmp_path / "Football1/video.avi", [np.full((16, 16, 3), 3 * level, np.uint8) for level in range(81)])
    (sequence,) = open_benchmark(tmp_path).sequences
    assert [frame.mean() for frame in sequence.frames.read([2, 73])] == pytest.approx([6, 219], abs=2)
    write_truth(tmp_path / "Football1/groundtruth_rect.txt", 75)
    with pytest.raises(ValueError, match="75 rows, but Football1 has 81"):
        open_benchmark(tmp_path)


def test_invalid_directories_are_named(tmp_path, run):
    with pytest.raises(ValueError, match=r"NAME/img/\*.jpg and NAME/groundtruth_rect.txt"):
        open_benchmark(tmp_path)
    for name in ("Good", "Short", "Bare", "Torn"):
        write_sequence(tmp_path / name, [BLANK] * 3, [BOX] * (3 - (name == "Short")))
    (tmp_path / "Bare/groundtruth_rect.txt").unlink()
    (tmp_path / "Torn/img/2.png").write_bytes(b"")
    status, out, error = run("datasets check .")
    assert (status, "OTB layout" in out, "1 of 4 sequences" in out) == (1, True, True)
    for message in ("2 rows, but Short has 3 images", "Bare has images but no", "2.png is not a readable"):
        assert message in error
    assert run("datasets check Good")[0] == 0


def test_the_list_has_every_benchmark(run):
    status, out, _ = run("datasets")
    assert status == 0
    assert all(name in out for name in catalog.BENCHMARKS)


def test_a_selection_of_a_long_term_data_set_keeps_its_protocol(tmp_path):
    for name in ("stays", "leaves"):
        touch_images(tmp_path / name / "color", range(1, 4))
        write_truth(tmp_path / name / "groundtruth.txt", 3)
    (tmp_path / "list.txt").write_text("stays\nleaves\n")
    assert list_official_protocols(open_benchmark(tmp_path, names=["stays"]))[0] == "reset"
    (tmp_path / "leaves/groundtruth.txt").write_text("2,3,4,5\nnan,nan,nan,nan\n2,3,4,5\n")
    assert list_official_protocols(open_benchmark(tmp_path, names=["stays"])) == ["longterm"]
    assert list_official_protocols(open_benchmark(tmp_path / "stays")) == ["longterm"]


def test_vots(tmp_path):
    touch_images(tmp_path / "ants/color", range(1, 4))
    write_truth(tmp_path / "ants/groundtruth_1.txt", 3)
    (tmp_path / "ants/groundtruth_2.txt").write_text("0\nm5,7,3,2,1,3,2\nm0,0,0,0,0\n")
    write_truth(tmp_path / "ants/groundtruth_3.txt", 1)
    (tmp_path / "list.txt").write_text("ants")
    benchmark = open_benchmark(tmp_path)
    assert list_official_protocols(benchmark) == ["vots"]
    assert [(s.name, len(s), s.first_frame, s.is_withheld) for s in benchmark.sequences] == [
        ("ants_1", 3, 0, False),
        ("ants_2", 3, 1, False),
        ("ants_3", 3, 0, True),
    ]


def test_trackingnet(tmp_path):
    for chunk, row_count in (("TEST", 1), ("TRAIN_0", 11), ("TRAIN_1", 11)):
        write_truth(tmp_path / chunk / f"anno/{chunk}-a_0.txt", row_count)
        touch_images(tmp_path / chunk / f"frames/{chunk}-a_0", range(11))
    (sequence,) = open_benchmark(tmp_path).sequences
    assert (len(sequence), sequence.is_withheld, get_image_range(sequence)) == (11, True, (0, 10))
    assert list_names(tmp_path, subset="train") == ["TRAIN_0-a_0", "TRAIN_1-a_0"]
    assert list_names(tmp_path, subset="train_1") == list_names(tmp_path / "TRAIN_1") == ["TRAIN_1-a_0"]


def test_nfs_labels_are_corners_at_240_fps(tmp_path):
    rows = "".join(f'0 {index} 3 {index + 4} 8 {index + 1} 0 0 0 "ball"\n' for index in range(24))
    for rate, image_count in ((30, 3), (240, 24)):
        touch_images(tmp_path / f"ball/{rate}/ball", range(1, image_count + 1))
        (tmp_path / f"ball/{rate}/ball.txt").write_text(rows)
    assert open_benchmark(tmp_path).sequences[0].truth.boxes.tolist() == [[x, 3, 4, 5] for x in (0, 8, 16)]
    assert len(open_benchmark(tmp_path, subset="240").sequences[0]) == 24
