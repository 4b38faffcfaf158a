"""SAM 2 for a batch of crops, each with its own memory. transformers' sessions take one image for all objects."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tracker.ops.reference.common import get_table

# Of red, green and blue.
_MEANS, _DEVIATIONS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The labels of a prompt's points.
NO_POINT, OBJECT_POINT, FIRST_CORNER, SECOND_CORNER = -1, 1, 2, 3
# A point more often means a whole object than its most distinct part.
_POINT_AREA_WEIGHT = 0.25
# Besides the prompted frame.
RECENT_MEMORY_COUNT = 6


@dataclass(frozen=True, slots=True)
class Features:
    """The feature `maps` (B, C, H, W) at strides 4, 8 and 16, and the `positions` (P, B, C) of the last."""

    maps: list[Tensor]
    positions: Tensor


@dataclass(frozen=True, slots=True)
class Prediction:
    """`logits` (B, S / 4, S / 4); the expected `iou` and the `presence` logit (B,); and the objects' `pointers`."""

    logits: Tensor
    iou: Tensor
    presence: Tensor
    pointers: Tensor


@dataclass(frozen=True, slots=True)
class Memory:
    """One frame of one object: `tokens` (P, D), and its `pointer` (C,)."""

    tokens: Tensor
    pointer: Tensor


class Network:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._image_positions = model.get_image_wide_positional_embeddings()
        side, weight = model.backbone_feature_sizes[-1][0], model.no_memory_embedding
        shape = torch.Size((1, model.mem_dim, side, side))
        self._memory_positions = (
            model.memory_encoder.position_encoding(shape, weight.device, weight.dtype).flatten(2).mT
        )

    def encode_images(self, crops: Tensor) -> Features:
        """`crops` (B, 3, S, S) are BGR in 0..1."""
        means, deviations = (get_table(values, crops)[:, None, None] for values in (_MEANS, _DEVIATIONS))
        output = self._model.get_image_features(((crops.flip(1) - means) / deviations).to(self._model.dtype))
        pairs = zip(output.fpn_hidden_states, self._model.backbone_feature_sizes, strict=True)
        return Features([x.permute(1, 2, 0).unflatten(2, size) for x, size in pairs], output.fpn_position_encoding[-1])

    def segment_prompts(self, features: Features, points: Tensor, labels: Tensor) -> Prediction:
        """`points` (B, K, 2) are in the crops' pixels, and `labels` is (B, K). One point is ambiguous."""
        image = features.maps[-1] + self._model.no_memory_embedding.view(-1, 1, 1)
        return self._decode_masks(
            features, image, points, labels, is_ambiguous=points.shape[1] == 1, area_weight=_POINT_AREA_WEIGHT
        )

    def segment_masks(self, features: Features, masks: Tensor) -> Prediction:
        """Take `masks` (B, S, S) in 0..1 as they are, and compute their pointers."""
        masks = masks[:, None].to(self._model.dtype)
        found = self._decode_masks(features, features.maps[-1], mask_prompts=self._model.mask_downsample(masks))
        logits = functional.avg_pool2d(masks.float(), 4)[:, 0] * 20 - 10
        return Prediction(logits, torch.ones_like(found.iou), torch.full_like(found.iou, 10), found.pointers)

    def segment_frames(self, features: Features, memories: list[list[Memory]], ages: Tensor) -> Prediction:
        """Each row has equally many `memories`: the prompted one, which is `ages` steps old, then the oldest first."""
        from transformers.models.sam2_video.modeling_sam2_video import get_1d_sine_pe

        model, count = self._model, len(memories[0])
        tokens = torch.stack([torch.stack([memory.tokens for memory in row]) for row in memories]).to(model.dtype)
        pointers = torch.stack([torch.stack([memory.pointer for memory in row]) for row in memories]).to(model.dtype)
        # The last temporal encoding is the prompted frame's, and the first is the latest frame's.
        encodings = model.memory_temporal_positional_encoding[[-1, *range(count - 2, -1, -1)], 0]
        token_positions = (self._memory_positions + encodings).expand_as(tokens)
        steps = torch.arange(count, 0, -1, device=ages.device).repeat(len(ages), 1).float()
        steps[:, 0] = ages
        sines = get_1d_sine_pe(steps / (model.config.max_object_pointers_in_encoder - 1), model.hidden_dim)
        # A pointer is wider than a memory token, and is split into several.
        pointers = pointers.unflatten(2, (-1, model.mem_dim))
        pointer_positions = model.temporal_positional_encoding_projection_layer(sines.to(model.dtype))[:, :, None]
        memory, positions = (
            torch.cat([first.flatten(1, 2), second.expand_as(pointers).flatten(1, 2)], 1).transpose(0, 1)
            for first, second in ((tokens, pointers), (token_positions, pointer_positions))
        )
        image = features.maps[-1]
        attended = model.memory_attention(
            image.flatten(2).permute(2, 0, 1), memory, features.positions, positions, count * pointers.shape[2]
        )
        return self._decode_masks(features, attended.reshape(len(image), -1, image.shape[1]).mT.reshape(image.shape))

    def encode_memories(self, features: Features, prediction: Prediction, *, is_prompted: bool) -> list[Memory]:
        model = self._model
        logits = functional.interpolate(prediction.logits[:, None], scale_factor=4, mode="bilinear")
        masks = (logits > 0).float() if is_prompted else logits.sigmoid()
        masks = masks * model.config.sigmoid_scale_for_mem_enc + model.config.sigmoid_bias_for_mem_enc
        tokens, _ = model.memory_encoder(features.maps[-1], masks.to(model.dtype))
        # Copies, so that a target's memory does not keep its whole batch alive.
        pairs = zip(tokens.flatten(2).mT, prediction.pointers, strict=True)
        return [Memory(row.half(), pointer.float().clone()) for row, pointer in pairs]

    def _decode_masks(
        self,
        features: Features,
        image: Tensor,
        points: Tensor | None = None,
        labels: Tensor | None = None,
        mask_prompts: Tensor | None = None,
        *,
        is_ambiguous: bool = True,
        area_weight: float = 0.0,
    ) -> Prediction:
        """An ambiguous prompt gives three masks, which are ranked by expected IoU plus weighted log area."""
        model, count = self._model, len(image)
        if points is None or labels is None:
            points, labels = image.new_zeros(count, 1, 2), image.new_full((count, 1), NO_POINT, dtype=torch.int32)
        sparse, dense = model.prompt_encoder(points[:, None].float(), labels[:, None], None, mask_prompts)
        logits, ious, tokens, presence = model.mask_decoder(
            image_embeddings=image,
            image_positional_embeddings=self._image_positions.expand(count, -1, -1, -1),
            sparse_prompt_embeddings=sparse.to(model.dtype),
            dense_prompt_embeddings=dense,
            multimask_output=is_ambiguous,
            high_resolution_features=features.maps[:-1],
        )
        areas = (logits[:, 0] > 0).float().mean((2, 3)).clamp(min=1e-6)
        best, rows = (ious[:, 0] + area_weight * areas.log()).argmax(1), torch.arange(count, device=image.device)
        pointers = model.object_pointer_proj(tokens[rows, 0, best])
        return Prediction(
            logits[rows, 0, best].float(), ious[rows, 0, best].float(), presence.flatten().float(), pointers
        )
