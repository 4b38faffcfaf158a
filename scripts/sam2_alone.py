"""SAM 2.1 tiny on whole frames, for comparison: `tracker eval ROOT --tracker scripts/sam2_alone.py:Sam2Alone`."""

from types import SimpleNamespace

import cv2
import numpy as np
import torch
from torch.nn import functional
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

from tracker.result import Array, Box

DEVICE, DTYPE = ("cuda", torch.bfloat16) if torch.cuda.is_available() else ("cpu", torch.float32)
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
SIZE = 1024


class Sam2Alone:
    def __init__(self) -> None:
        model = Sam2VideoModel.from_pretrained("facebook/sam2.1-hiera-tiny", use_kernels=False)
        self._model = model.to(DEVICE, DTYPE).eval()

    def init(self, frame: Array, box: Box) -> None:
        self._session = Sam2VideoInferenceSession(None, SIZE, SIZE, DEVICE, DEVICE, DEVICE, DTYPE)
        corners = np.array([box[:2], np.add(box[:2], box[2:])]) * SIZE / frame.shape[1::-1]
        # The labels 2 and 3 mark a box's corners.
        prompt = {"point_coords": torch.tensor(corners)[None, None].float(), "point_labels": torch.tensor([[[2, 3]]])}
        self._session.add_point_inputs(self._session.obj_id_to_idx(0), 0, prompt)
        self._session.obj_with_new_inputs, self._frame_count = [0], 0
        self.update(frame)

    @torch.inference_mode()
    def update(self, frame: Array) -> SimpleNamespace:
        pixels = (torch.from_numpy(cv2.resize(frame, (SIZE, SIZE))).flip(2) / 255 - MEAN) / DEVIATION
        output = self._model(self._session, self._frame_count, pixels.permute(2, 0, 1).to(DEVICE, DTYPE))
        self._session.processed_frames[self._frame_count] = None
        self._frame_count += 1
        logits = functional.interpolate(output.pred_masks.float(), frame.shape[:2], mode="bilinear")
        mask = (logits[0, 0] > 0).cpu().numpy()
        return SimpleNamespace(box=cv2.boundingRect(mask.view(np.uint8)), mask=mask, visible=mask.any())
