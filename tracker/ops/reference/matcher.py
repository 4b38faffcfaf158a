"""The matcher's network, its votes and its templates."""

import torch
from torch import Tensor
from torch.nn import functional

from tracker.ops import constants
from tracker.ops.backend import Layers
from tracker.ops.constants import EMBEDDING_GRID, REGION_SIZE, STEM_STRIDE, TEMPLATE_GRID, VOTE_GRID
from tracker.ops.reference.common import blend, multiply_matrices
from tracker.ops.reference.network import convolve
from tracker.ops.signals import (
    create_foreground_indices,
    create_offsets,
    create_positions,
    create_vote_anchors,
    get_constant,
)
from tracker.ops.state import MatcherState, copy_where_
from tracker.ops.tables import MATCH, Batch


def embed_regions(batch: Batch, regions: Tensor, foreground: Tensor | None, zoom: float, layers: Layers) -> Tensor:
    variance, mean = torch.var_mean(regions, (1, 2, 3), correction=0, keepdim=True)
    pixels, grid = (regions - mean) * (variance + constants.REGION_EPSILON).rsqrt(), REGION_SIZE // STEM_STRIDE
    cells = pixels.view(-1, 3, grid, STEM_STRIDE, grid, STEM_STRIDE).permute(0, 2, 4, 3, 5, 1).flatten(3)
    attention = cells.new_full(cells.shape[:3], 0.5)
    if foreground is not None:
        indices = get_constant(regions.device, create_foreground_indices, foreground.shape[1], zoom)
        attention = functional.pad(foreground, (0, 1, 0, 1), value=0.5)[:, indices][:, :, indices]
    values = convolve(torch.cat([cells, attention[..., None]], 3), layers[0], 1, 1)
    for layer, stride in zip(layers[1:], constants.BACKBONE_STRIDES, strict=True):
        values = convolve(values.relu(), layer, 3, stride, 1)
    return values.flatten(1, 2)


def _normalize_embeddings(embeddings: Tensor) -> Tensor:
    return embeddings * (embeddings.square().sum(2, keepdim=True) + constants.EMBEDDING_EPSILON).rsqrt()


def predict_votes(batch: Batch, state: MatcherState, embeddings: Tensor, zoom: float, layers: Layers) -> Tensor:
    similarities = multiply_matrices(_normalize_embeddings(embeddings), state.templates.flatten(1, 2).mT)
    width, height = batch.rows["template_fraction"].unbind(1)
    aspect = (width / height).log()[:, None, None].expand(-1, embeddings.shape[1], 1)
    values = torch.cat([embeddings.relu(), similarities, aspect], 2).unflatten(1, (EMBEDDING_GRID, EMBEDDING_GRID))
    for layer, stride in zip(layers[:-1], constants.HEAD_STRIDES, strict=True):
        values = convolve(values, layer, 3, stride, 1).relu()
    logits, offsets, others = convolve(values, layers[-1], 1, 1).flatten(1, 2).split([1, 2, 3], 2)
    probabilities = functional.pad(logits, (0, 0, 0, 1)).softmax(1)[:, :-1]
    offsets = (get_constant(embeddings.device, create_vote_anchors) + offsets / VOTE_GRID) * zoom
    return torch.cat([probabilities, offsets, others], 2)


def _compute_support(batch: Batch, votes: Tensor, offsets: Tensor) -> Tensor:
    """How far each vote supports each of `offsets` (B or 1, 2 or 1, U) along x and y: (B, P, 2, U)."""
    distances = (votes[..., 1:3, None] - offsets[:, None]).abs() / batch.rows["template_fraction"][:, None, :, None]
    return ((constants.VOTE_RADIUS - distances) / (constants.VOTE_RADIUS - constants.VOTE_PLATEAU)).clamp(0, 1)


def add_votes(batch: Batch, responses: Tensor, votes: Tensor, template_peaks: Tensor, weight: float) -> None:
    offsets = get_constant(votes.device, create_offsets, responses.shape[1])
    along_x, along_y = _compute_support(batch, votes, offsets[None, None]).unbind(2)
    support = multiply_matrices(along_y.mT, along_x * votes[..., :1])
    copy_where_(responses, responses + support * weight * template_peaks[:, 2, None, None], batch.get_mask(MATCH))


def record_votes(batch: Batch, votes: Tensor) -> None:
    rows, mask = batch.rows, batch.get_mask(MATCH)
    weights = _compute_support(batch, votes, rows["offset"][..., None]).prod(2) * votes[..., :1]
    mass, values = weights.sum(1), votes[..., 1:].clone()
    values[..., :2] = (values[..., :2] - rows["offset"][:, None]) / rows["template_fraction"][:, None]
    means = (weights * values).sum(1) / (mass + constants.MIN_VOTE_MASS)
    for name, field in (
        ("match_delta", means[:, :4]),
        ("match_log_error", means[:, 4]),
        ("match_mass", mass[:, 0]),
        ("match_absence", 1 - votes[..., 0].sum(1)),
    ):
        copy_where_(rows[name], field, mask)


def update_embeddings(batch: Batch, state: MatcherState, embeddings: Tensor, zoom: float) -> None:
    rows, device, mask = batch.rows, embeddings.device, batch.get_mask(MATCH)
    steps = get_constant(device, create_positions, TEMPLATE_GRID)
    points = (rows["offset"][..., None] + rows["template_fraction"][..., None] * steps) / zoom - constants.GRID_ORIGIN
    points = (points * EMBEDDING_GRID).clamp(0, EMBEDDING_GRID - 1)
    along_x, along_y = (1 - (points[..., None] - torch.arange(EMBEDDING_GRID, device=device)).abs()).relu().unbind(1)
    weights = (along_y[:, :, None, :, None] * along_x[:, None, :, None]).flatten(3).flatten(1, 2)
    samples, recent = multiply_matrices(weights, _normalize_embeddings(embeddings)), state.templates[:, 1]
    copy_where_(recent, blend(recent, samples, rows["match_rate"]), mask)
    copy_where_(state.templates, blend(state.templates, samples[:, None], rows["anchor_rate"]), mask)
