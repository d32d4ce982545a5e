"""A detector of YOLOv8n's shape (3.2 million parameters, 80 classes), up to but without non-maximum suppression."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CLASSES = 80
BINS = 16  # a box's distance to each side is a distribution over this many steps
STRIDES = (8, 16, 32)


def conv(channels_in: int, channels_out: int, size: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(channels_in, channels_out, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels_out), nn.SiLU())


class SplitBlock(nn.Module):
    """Sends half the channels through a chain of bottlenecks, and merges what every link gave."""

    def __init__(self, channels_in: int, channels_out: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half = channels_out // 2
        self.half_width, self.residual = half, residual
        self.spread = conv(channels_in, 2 * half)
        self.chain = nn.ModuleList(nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(depth))
        self.merge = conv((2 + depth) * half, channels_out)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.spread(x).split([self.half_width] * 2, 1))
        for link in self.chain:
            parts.append(parts[-1] + link(parts[-1]) if self.residual else link(parts[-1]))
        return self.merge(torch.cat(parts, 1))


class PoolPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow, self.merge = conv(channels, channels // 2), conv(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.narrow(x)]
        for _ in range(3):
            parts.append(F.max_pool2d(parts[-1], 5, 1, 2))
        return self.merge(torch.cat(parts, 1))


def stage(channels_in: int, channels_out: int, depth: int) -> nn.Module:
    return nn.Sequential(conv(channels_in, channels_out, 3, 2), SplitBlock(channels_out, channels_out, depth, True))


def heads(width: int) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Sequential(conv(channels, width, 3), conv(width, width, 3), nn.Conv2d(width, width, 1))
        for channels in (64, 128, 256)
    )


def upsampled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0)


class Detector(nn.Module):
    """Gives boxes [batch, 4, cells] as centre and size in pixels, and scores [batch, 80, cells]."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.stage8 = nn.Sequential(conv(3, 16, 3, 2), stage(16, 32, 1), stage(32, 64, 2))
        self.stage16 = stage(64, 128, 2)
        self.stage32 = nn.Sequential(stage(128, 256, 1), PoolPyramid(256))
        self.up16, self.up8 = SplitBlock(384, 128), SplitBlock(192, 64)
        self.shrink8, self.down16 = conv(64, 64, 3, 2), SplitBlock(192, 128)
        self.shrink16, self.down32 = conv(128, 128, 3, 2), SplitBlock(384, 256)
        self.box_heads, self.class_heads = heads(4 * BINS), heads(CLASSES)

        grids = [torch.cartesian_prod(*[torch.arange(side // stride) + 0.5] * 2).flip(1).T for stride in STRIDES]
        strides = [torch.full_like(grid[:1], stride) for grid, stride in zip(grids, STRIDES, strict=True)]
        self.register_buffer("centres", torch.cat(grids, 1))
        self.register_buffer("strides", torch.cat(strides, 1))
        self.register_buffer("steps", torch.arange(float(BINS)).view(1, BINS, 1, 1))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        x8 = self.stage8(images)
        x16 = self.stage16(x8)
        x32 = self.stage32(x16)
        x16 = self.up16(torch.cat([upsampled(x32), x16], 1))
        x8 = self.up8(torch.cat([upsampled(x16), x8], 1))
        x16 = self.down16(torch.cat([self.shrink8(x8), x16], 1))
        x32 = self.down32(torch.cat([self.shrink16(x16), x32], 1))
        sides, logits = (
            torch.cat([head(x).flatten(2) for head, x in zip(branch, (x8, x16, x32), strict=True)], 2)
            for branch in (self.box_heads, self.class_heads)
        )
        return self.decode(sides), logits.sigmoid()

    def decode(self, sides: Tensor) -> Tensor:
        cells = self.centres.shape[1]
        chances = sides.reshape(-1, 4, BINS, cells).transpose(1, 2).softmax(1)
        before, after = (chances * self.steps).sum(1).split([2, 2], 1)
        return torch.cat([self.centres + (after - before) / 2, before + after], 1) * self.strides
