"""MobileNetV3-Large (Howard and others, 2019) as far as its stride of 16, with timm's ImageNet weights.

It is run from the weights directly, which spares importing timm and torchvision, and folds batch normalization away.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from tracker.core.hub import download_file

STRIDE, CHANNEL_COUNT = 16, 112
_FILE = "model.safetensors"
# The revisions of models on Hugging Face that are known to work. Other models use their main branch.
_REVISIONS = {"timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7"}
# Each stage's number of blocks, first stride, and whether it uses hard swish.
_STAGES = (1, 1, False), (2, 2, False), (3, 2, False), (4, 2, True), (2, 1, True)
# ImageNet's, in BGR order.
_MEAN, _DEVIATION = (0.406, 0.456, 0.485), (0.225, 0.224, 0.229)

# A convolution's weight and bias.
Layer = tuple[Tensor, Tensor]


@dataclass(frozen=True, slots=True)
class Block:
    """An inverted residual block. `gate` is its squeeze and excitation, where it has one."""

    expand: Layer | None
    depthwise: Layer
    gate: tuple[Layer, Layer] | None
    project: Layer
    stride: int
    swish: bool

    def __call__(self, x: Tensor) -> Tensor:
        activate = functional.hardswish if self.swish else functional.relu
        y = activate(functional.conv2d(x, *self.expand), inplace=True) if self.expand else x
        padding = self.depthwise[0].shape[2] // 2
        y = activate(functional.conv2d(y, *self.depthwise, self.stride, padding, 1, y.shape[1]), inplace=True)
        if self.gate:
            squeezed = functional.conv2d(y.mean((2, 3), keepdim=True), *self.gate[0]).relu_()
            y *= functional.hardsigmoid(functional.conv2d(squeezed, *self.gate[1]))
        y = functional.conv2d(y, *self.project)
        return y.add_(x) if y.shape == x.shape else y


class Backbone:
    """It runs in half precision on a GPU."""

    def __init__(self, stored: dict[str, Tensor], device: torch.device) -> None:
        self._dtype = dtype = torch.float32 if device.type == "cpu" else torch.float16

        def convert_layer(weight: Tensor, bias: Tensor) -> Layer:
            return weight.to(device, dtype, memory_format=torch.channels_last), bias.to(device, dtype)

        def fold_norm(convolution: str, norm: str) -> Layer:
            gain = stored[f"{norm}.weight"] / (stored[f"{norm}.running_var"] + 1e-5).sqrt()
            bias = stored[f"{norm}.bias"] - gain * stored[f"{norm}.running_mean"]
            return convert_layer(stored[f"{convolution}.weight"] * gain.view(-1, 1, 1, 1), bias)

        def load_block(name: str, stride: int, swish: bool) -> Block:
            expands = f"{name}.conv_pwl.weight" in stored
            kinds = ("pw", "dw", "pwl") if expands else ("dw", "pw")
            layers = [fold_norm(f"{name}.conv_{kind}", f"{name}.bn{index}") for index, kind in enumerate(kinds, 1)]
            gate = [
                convert_layer(stored[f"{part}.weight"], stored[f"{part}.bias"])
                for part in (f"{name}.se.conv_reduce", f"{name}.se.conv_expand")
                if f"{part}.weight" in stored
            ]
            first = layers[0] if expands else None
            return Block(first, layers[-2], (gate[0], gate[1]) if gate else None, layers[-1], stride, swish)

        weight, bias = fold_norm("conv_stem", "bn1")
        self._stem = weight.flip(1), bias
        self._blocks = [
            load_block(f"blocks.{stage}.{index}", 1 if index else stride, swish)
            for stage, (count, stride, swish) in enumerate(_STAGES)
            for index in range(count)
        ]
        self._mean, self._deviation = torch.tensor([_MEAN, _DEVIATION], device=device)[..., None, None]

    def __call__(self, pixels: Tensor) -> Tensor:
        """BGR `pixels` (B, 3, H, W) in 0..1 to features (B, 112, H / 16, W / 16)."""
        x = (pixels - self._mean).div_(self._deviation).to(self._dtype, memory_format=torch.channels_last)
        x = functional.hardswish(functional.conv2d(x, *self._stem, 2, 1), inplace=True)
        for block in self._blocks:
            x = block(x)
        return x.to(torch.float32, memory_format=torch.contiguous_format)


def find_weights(weights: str) -> Path:
    """`weights` is a directory that holds timm's model.safetensors, or the name of such a model on Hugging Face."""
    path = Path(weights).expanduser() / _FILE
    return path if path.parent.is_dir() else download_file(weights, _FILE, _REVISIONS.get(weights))


@cache
def load_backbone(weights: str, device: torch.device) -> Backbone:
    path = find_weights(weights)
    try:
        return Backbone(load_file(path), device)
    except FileNotFoundError:
        raise ValueError(f"weights is {weights!r}, which holds no {_FILE}") from None
    except (KeyError, SafetensorError) as error:
        raise ValueError(f"{path} does not hold timm's MobileNetV3-Large: {error!r}") from None
