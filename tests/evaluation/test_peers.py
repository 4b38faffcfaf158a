"""OpenCV's neural trackers, with small networks that have their interfaces and a constant output."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.helpers import read_box_files

onnx = pytest.importorskip("onnx")


def write_network(path, inputs, outputs):
    """Each output is a constant plus zero times the inputs' means."""
    helper, float_type = onnx.helper, onnx.TensorProto.FLOAT
    nodes = [helper.make_node("ReduceMean", [name], [f"mean_{name}"]) for name in inputs]
    nodes.append(helper.make_node("Sum", [f"mean_{name}" for name in inputs], ["total"]))
    nodes.append(helper.make_node("Sub", ["total", "total"], ["zero"]))
    nodes += [helper.make_node("Add", ["zero", f"value_{name}"], [name]) for name in outputs]
    graph = helper.make_graph(
        nodes,
        "constant",
        [helper.make_tensor_value_info(name, float_type, [1, "channels", "height", "width"]) for name in inputs],
        [helper.make_tensor_value_info(name, float_type, value.shape) for name, value in outputs.items()],
        [onnx.numpy_helper.from_array(np.float32(value), f"value_{name}") for name, value in outputs.items()],
    )
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)


def create_maps(*values):
    return np.ones((1, len(values), 16, 16)) * np.reshape(values, (-1, 1, 1))


def write_weights(probability):
    write_network("weights/nanotrack_backbone_sim.onnx", ["input"], {"output": create_maps(0)})
    scores = {"output1": create_maps(*np.log([1 - probability, probability])), "output2": create_maps(*[32] * 4)}
    write_network("weights/nanotrack_head_sim.onnx", ["input1", "input2"], scores)
    maps = {"output1": create_maps(probability), "output2": create_maps(0.25, 0.25), "output3": create_maps(0, 0)}
    write_network("weights/object_tracking_vittrack_2023sep.onnx", ["template", "search"], maps)


def track_directly(class_name, **file_names):
    """Return the box and score for sequence A's second frame."""
    parameters = getattr(cv2, f"{class_name}_Params")()
    for field, file_name in file_names.items():
        setattr(parameters, field, f"weights/{file_name}.onnx")
    tracker = getattr(cv2, class_name).create(parameters)
    box = np.loadtxt("set/A/groundtruth_rect.txt", delimiter=",")[0] - (1, 1, 0, 0)
    tracker.init(cv2.imread("set/A/img/1.png"), box.round().astype(int).tolist())
    return [*np.add(tracker.update(cv2.imread("set/A/img/2.png"))[1], (1, 1, 0, 0)), tracker.getTrackingScore()]


def test_nano_and_vit_run_the_given_weights_and_report_their_scores(evaluate, sequences):
    for probability in (0.9, 0.6):
        write_weights(probability)
        evaluate("set --peer nano --peer vit --peer-weights weights")
        expected = {
            "nano": track_directly("TrackerNano", backbone="nanotrack_backbone_sim", neckhead="nanotrack_head_sim"),
            "vit": track_directly("TrackerVit", net="object_tracking_vittrack_2023sep"),
        }
        for name, row in expected.items():
            confidence = np.loadtxt(f"results/opencv-{name}/confidence/A.txt")[0]
            assert [*read_box_files(f"results/opencv-{name}")["A.txt"][1], confidence] == pytest.approx(row)


def test_invalid_weights_are_refused(run, sequences):
    write_weights(0.9)
    Path("weights/nanotrack_backbone_sim.onnx").replace("weights/object_tracking_vittrack_2023sep.onnx")
    assert "*backbone*.onnx" in run("eval set --peer nano --peer-weights weights")[2]
    assert "cannot run" in run("eval set --peer vit --peer-weights weights")[2]
