"""The matcher as a trainable module, and its losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tracker.ops import constants
from tracker.ops.constants import (
    EMBEDDING_GRID,
    GRID_ORIGIN,
    REGION_SIZE,
    STEM_STRIDE,
    TEMPLATE_GRID,
    VOTE_GRID,
    VOTE_SIZE,
)

_STEM_WIDTH, _EMBEDDING_WIDTH, _HEAD_WIDTH = 32, 48, 64
# After a vote come the outputs of auxiliary losses: an angle's cosine and sine, and a square of the mask.
_MASK_SIDE = 4


def _create_layer(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class MatcherNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.ModuleList(
            [
                _create_layer(3 * STEM_STRIDE**2 + 1, _STEM_WIDTH, 1),
                _create_layer(_STEM_WIDTH, _EMBEDDING_WIDTH, 3, 2),
                _create_layer(_EMBEDDING_WIDTH, _EMBEDDING_WIDTH, 3),
            ]
        )
        first = _create_layer(_EMBEDDING_WIDTH + 2 * TEMPLATE_GRID**2 + 1, _HEAD_WIDTH, 3, 2)
        self.head = nn.ModuleList([first, *(_create_layer(_HEAD_WIDTH, _HEAD_WIDTH, 3) for _ in range(2))])
        self.output = nn.Conv2d(_HEAD_WIDTH, VOTE_SIZE + 2 + _MASK_SIDE**2, 1)
        nn.init.normal_(self.output.weight, std=0.01)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the votes (B, T - 1, VOTE_GRID, VOTE_GRID, channels) for all frames of each episode but the first."""
        episode_count, frame_count = batch["presence"].shape
        pixels = batch["pixels"].flatten(0, 1).float()
        pixels -= pixels.mean((1, 2, 3), keepdim=True)
        variance = torch.linalg.vector_norm(pixels, dim=(1, 2, 3), keepdim=True).square() / pixels[0].numel()
        pixels *= (variance + constants.REGION_EPSILON * 255**2).rsqrt()
        values = torch.cat([pixels, 4 * batch["foreground"].flatten(0, 1)[..., None] - 2], 3).permute(0, 3, 1, 2)
        for index, layer in enumerate(self.backbone):
            values = layer(values.relu_() if index else values)
        embeddings = values * (values.square().sum(1, keepdim=True) + constants.EMBEDDING_EPSILON).rsqrt()
        samples = _sample_templates(embeddings, batch["believed_boxes"].flatten(0, 1)).unflatten(0, (-1, frame_count))
        recent, templates = samples[:, 0], []
        for index in range(1, frame_count):
            templates.append(torch.cat([samples[:, 0], recent], 2))
            recent = recent.lerp(samples[:, index], batch["template_rates"][:, index, None, None])
        embeddings, values = (
            t.permute(0, 2, 3, 1).unflatten(0, (-1, frame_count))[:, 1:] for t in (embeddings, values)
        )
        similarities = embeddings.flatten(2, 3) @ torch.stack(templates, 1)
        size = batch["boxes"][:, 0, 2:]
        aspect = (size[:, 0] / size[:, 1]).log().view(-1, 1, 1, 1, 1).expand(*values.shape[:4], 1)
        values = torch.cat([values.relu(), 4 * similarities.unflatten(2, values.shape[2:4]), aspect], 4)
        values = values.flatten(0, 1).permute(0, 3, 1, 2)
        for layer in self.head:
            values = layer(values).relu_()
        return self.output(values).permute(0, 2, 3, 1).unflatten(0, (episode_count, -1))

    @torch.no_grad()
    def export_weights(self, dtype: torch.dtype = torch.float16) -> dict[str, Tensor]:
        """Return each layer as a matrix over (row, column, channel), with normalization and gains folded in."""
        layers = [nn.utils.fuse_conv_bn_eval(*layer.eval()) for layer in (*self.backbone, *self.head)]
        stem, first = layers[0], layers[len(self.backbone)]
        stem.bias -= 2 * stem.weight[:, -1, 0, 0]
        stem.weight[:, -1] *= 4
        first.weight[:, _EMBEDDING_WIDTH:-1] *= 4
        pairs = [(layer.weight, layer.bias) for layer in layers]
        pairs.append((self.output.weight[:VOTE_SIZE], self.output.bias[:VOTE_SIZE]))
        weights = {}
        for index, (weight, bias) in enumerate(pairs):
            weights[f"weight{index}"] = weight.permute(2, 3, 1, 0).flatten(0, 2).to(dtype).contiguous().cpu()
            weights[f"bias{index}"] = bias.to(dtype).cpu()
        return weights


def _sample_templates(embeddings: Tensor, boxes: Tensor) -> Tensor:
    """Return (B, channels, TEMPLATE_GRID ** 2)."""
    steps = (torch.arange(TEMPLATE_GRID, device=boxes.device) + 0.5) / TEMPLATE_GRID - 0.5
    points = ((boxes[:, :2, None] + boxes[:, 2:, None] * steps) / REGION_SIZE - 0.5 - GRID_ORIGIN) * EMBEDDING_GRID
    distances = points.clamp(0, EMBEDDING_GRID - 1)[..., None] - torch.arange(EMBEDDING_GRID, device=boxes.device)
    along_x, along_y = (1 - distances.abs()).relu().unbind(1)
    weights = (along_y[:, :, None, :, None] * along_x[:, None, :, None, :]).flatten(3).flatten(1, 2)
    return (weights @ embeddings.permute(0, 2, 3, 1).flatten(1, 2)).mT


def compute_losses(votes: Tensor, batch: dict[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
    """Return the terms of the loss, and the mean IoU of each present target with its strongest vote."""
    expected_size = batch["boxes"][:, :1, 2:].expand(-1, votes.shape[1], -1).flatten(0, 1)[:, None]
    boxes, presence, angles, masks = (batch[k][:, 1:].flatten(0, 1) for k in ("boxes", "presence", "angles", "masks"))
    logits, offsets, log_sizes, log_errors, directions, mask_logits = (
        votes.flatten(0, 1).flatten(1, 2).split([1, 2, 2, 1, 2, _MASK_SIDE**2], 2)
    )
    cell = REGION_SIZE / VOTE_GRID
    steps = torch.arange(VOTE_GRID, device=votes.device) * cell + (GRID_ORIGIN + 0.5) * REGION_SIZE
    anchors, center, size = torch.cartesian_prod(steps, steps).flip(1), boxes[:, None, :2], boxes[:, None, 2:]
    distances = (center - anchors).abs() / cell

    # One softmax covers the cells and absence. The cells around the center share its probability.
    log_probabilities = functional.pad(logits[..., 0], (0, 1)).log_softmax(1)
    nearness = (1.25 - distances).relu().prod(2) + 1e-9
    nearness = nearness / nearness.sum(1, keepdim=True)
    is_near = distances.amax(2) < 1
    hit = log_probabilities[:, :-1].masked_fill(~is_near, -30).logsumexp(1)
    located = 0.7 * hit + 0.3 * (nearness * log_probabilities[:, :-1]).sum(1)
    losses = {"position": -(presence * located + (1 - presence) * log_probabilities[:, -1]).mean()}

    weights = nearness * presence[:, None] / len(boxes)
    centers, sizes = anchors + offsets * cell, expected_size * log_sizes.exp()
    errors = torch.cat([2 * (centers - center) / size, log_sizes - (size / expected_size).log()], 2).abs().mean(2)
    log_errors = log_errors[..., 0] - constants.LOG_ERROR_OFFSET
    # The root of the expected error favors precision where it is attainable, without ignoring hard cases.
    losses["box"] = 3 * (weights * errors * (-0.5 * log_errors.detach().clamp(min=-4)).exp()).sum()
    losses["error"] = 0.2 * (weights * (errors.detach() * (-log_errors).exp() + log_errors)).sum()
    direction = torch.stack([angles.cos(), angles.sin()], 1).nan_to_num()[:, None]
    losses["angle"] = 0.5 * (weights * angles.isfinite()[:, None] * (directions - direction).abs().sum(2)).sum()
    masks = functional.pixel_unshuffle(masks[:, None], _MASK_SIDE).flatten(2).mT
    losses["mask"] = 6 * functional.binary_cross_entropy_with_logits(
        mask_logits - 3, masks.nan_to_num(), masks.isfinite()
    )

    best = logits.argmax(1, keepdim=True)
    centers, sizes = centers.take_along_dim(best, 1), sizes.take_along_dim(best, 1)
    sides = (centers + sizes / 2).minimum(center + size / 2) - (centers - sizes / 2).maximum(center - size / 2)
    intersection = sides.relu().prod(2)
    ious = (intersection / (sizes.prod(2) + size.prod(2) - intersection))[:, 0].detach()
    return losses, (ious * presence).sum() / presence.sum()
