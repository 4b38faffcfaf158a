"""Give ids to what DETR finds in a video: `python demos/pretrained_detector.py VIDEO OUT.mp4 [INTERVAL]`.

It needs the `detector` extra, and downloads the model (160 MB) on first use.
"""

import sys
from contextlib import closing
from pathlib import Path

import cv2
import torch
from transformers import AutoModelForObjectDetection

from tracker import DetectionTracker
from tracker.media.drawing import draw_box
from tracker.media.sources import open_source
from tracker.media.writer import VideoWriter
from tracker.result import Array

# DETR is overconfident, so its thresholds are high.
tracker = DetectionTracker(box_format="cxcywh", min_score=0.5, start_score=0.9)
model = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50", use_kernels=False).to(tracker.device)
mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


@torch.inference_mode()
def detect_objects(frame: Array) -> torch.Tensor:
    """Return rows of cx, cy, w, h, score and class id, on the model's device."""
    height, width, _ = frame.shape
    pixels = torch.from_numpy(cv2.resize(frame, (800, round(800 * height / width)))).flip(2)
    output = model(((pixels / 255 - mean) / deviation).permute(2, 0, 1)[None].to(model.device))
    # The last class means that there is no object.
    scores, class_ids = output.logits[0].softmax(1)[:, :-1].max(1)
    return torch.column_stack([output.pred_boxes[0] * scores.new_tensor([width, height] * 2), scores, class_ids])


source, interval = open_source(Path(sys.argv[1])), int(sys.argv[3]) if len(sys.argv) > 3 else 10
with closing(VideoWriter(Path(sys.argv[2]), source.get_properties())) as writer:
    for frame in source.read(range(len(source))):
        results = tracker.update(
            frame.image, None if frame.index % interval else detect_objects(frame.image), frame.time
        )
        for (key, result), class_id in zip(results.items(), results.class_ids.tolist(), strict=True):
            if result.visible:
                draw_box(frame.image, result, f"{model.config.id2label[class_id]} {key} ")
        writer.write(frame.image, frame.time)
