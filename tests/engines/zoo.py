"""torch.nn's layers with their options, and the habits of users' `forward` methods.

Each entry makes a part that takes `[batch, 4, 8, 8]`. `STACKABLE` ones must get a fast engine.
"""

import random

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint


class Part(nn.Module):
    """Calls `function(self, x)`. It has the given layers, and tensors as its buffers."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            if type(member) is torch.Tensor:
                self.register_buffer(name, member)
            else:
                setattr(self, name, member)

    def forward(self, x):
        return self.function(self, x)


def on_rows(layer):
    return nn.Sequential(nn.Flatten(1, 2), layer)  # [batch, 32, 8]


def on_tokens(table):
    def look_up(self, x):
        # No token is 0 in the first few samples, which are all that a trial could see.
        tokens = (x.detach().flatten(1)[:, ::16] * 5).abs().long().clamp(max=5)
        return self.table(5 - tokens).flatten(1) * x.flatten(1)[:, :1]

    return Part(look_up, table=table)


def first_output(layer, *more):
    return on_rows(Part(lambda self, x: self.layer(x, *[x] * len(more))[0], layer=layer))


def hooked(register, hook, layer=None):
    layer = layer or nn.Conv2d(4, 4, 1)
    register(layer, hook)
    return layer


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, slope):
        return -slope


class Listed(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(8))
        self.scales = [self.scale]

    def forward(self, x):
        return x * self.scales[0]


class FrozenNorm(nn.BatchNorm2d):
    def train(self, mode=True):
        super().train(False)


class Versioned(nn.Conv2d):
    def get_extra_state(self):
        return {"version": 1}

    def set_extra_state(self, state):
        assert state == {"version": 1}


def replace_average(self, x):
    if self.training:
        self.average = 0.9 * self.average + 0.1 * x.detach().mean()
    return x - self.average


def update_average(self, x):
    if self.training:
        self.average.lerp_(x.detach().mean(), 0.1)
    return x - self.average


def count_steps(self, x):
    self.steps += self.training
    return x / (1 + self.steps)


def write_every_third_step(self, x):
    if self.training and self.steps.add_(1) % 3 == 0:
        self.seen.copy_(x.detach().std())
    return x * self.seen


def clamp_weight(self, x):
    with torch.no_grad():
        self.scale.clamp_(0.99, 1.01)
    return x * self.scale


def clamp_data(self, x):
    self.scale.data = self.scale.data.clamp(0.99, 1.01)
    return x * self.scale


def hook_tensor(self, x):
    if x.requires_grad:
        x.register_hook(lambda slope: slope.clamp(-1e-4, 1e-4))
    return x


def follow_student(self, x):
    if self.training:
        with torch.no_grad():
            self.teacher.lerp_(self.student, 0.5)
    return x * (self.student + self.teacher) / 2


def ones():
    return nn.Parameter(torch.ones(8))


def of(function):
    return lambda: Part(lambda self, x: function(x))


_ACTIVATIONS = (
    "CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid Mish PReLU ReLU6 "
    "SELU SiLU Sigmoid Softplus Softshrink Softsign Softmax2d Tanh Tanhshrink Identity"
)

STACKABLE = {name: getattr(nn, name) for name in _ACTIVATIONS.split()} | {
    "relu in place": lambda: nn.ReLU(inplace=True),
    "glu": nn.GLU,
    "log softmax": lambda: nn.LogSoftmax(1),
    "softmax over the batch": lambda: nn.Softmax(0),
    "linear without bias": lambda: nn.Linear(8, 3, bias=False),
    "conv1d": lambda: on_rows(nn.Conv1d(32, 4, 3, stride=2)),
    "conv grouped": lambda: nn.Conv2d(4, 4, 3, groups=2, dilation=2, bias=False),
    "conv same": lambda: nn.Conv2d(4, 2, 3, padding="same"),
    "conv reflect": lambda: nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
    "conv replicate": lambda: nn.Conv2d(4, 2, 3, padding=1, padding_mode="replicate"),
    "conv circular": lambda: nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular"),
    "conv transposed": lambda: nn.ConvTranspose2d(4, 2, 3, stride=2, output_padding=1),
    "conv3d": lambda: nn.Sequential(nn.Unflatten(1, (1, 4)), nn.Conv3d(1, 2, 3)),
    "max pool": lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    "average pool": lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    "adaptive average": lambda: nn.AdaptiveAvgPool2d(3),
    "global average": lambda: nn.AdaptiveAvgPool2d(1),
    "adaptive max": lambda: nn.AdaptiveMaxPool2d(3),
    "zero pad": lambda: nn.ZeroPad2d(1),
    "nearest": lambda: nn.Upsample(scale_factor=2),
    "bilinear upsampling": lambda: nn.Upsample(scale_factor=2, mode="bilinear"),
    "batch norm": lambda: nn.BatchNorm2d(4, momentum=0.3),
    "batch norm, bare": lambda: nn.BatchNorm2d(4, affine=False),
    "batch norm, untracked": lambda: nn.BatchNorm2d(4, track_running_stats=False),
    "batch norm, frozen": lambda: FrozenNorm(4),
    "group norm": lambda: nn.GroupNorm(2, 4),
    "layer norm": lambda: nn.LayerNorm([8, 8]),
    "embedding": lambda: on_tokens(nn.Embedding(6, 3)),
    "lazy": lambda: nn.LazyConv2d(2, 3),
    "extra state": lambda: Versioned(4, 2, 3),
    "attention by hand": of(lambda x: ((x @ x.mT).softmax(-1).tril() + (x @ x.mT).triu()) @ x),
    "products": of(lambda x: torch.baddbmm(x[:, 0], x[:, 1], x[:, 2]) @ torch.ones(8)),
    "reductions": of(
        lambda x: x.amax(1) + x.amin(1) + x.logsumexp(1) + x.sum(1) + x.cumsum(1)[:, 2]
    ),
    "extremes": of(lambda x: x.max(1).values - x.min(1).values + x.norm(dim=1) + x.var(1)),
    "moves": of(lambda x: torch.stack([x.flip(2), x.roll(1, 3)], 1).repeat(1, 1, 1, 1, 2)),
    "sorting": of(lambda x: x.sort(dim=2).values),
    "picks": of(lambda x: torch.cat([x[:, [2, 0]], x.index_select(1, torch.arange(2))], 1)),
    "gathers": of(
        lambda x: x.gather(1, torch.ones_like(x).long()).masked_fill(torch.eye(8) > 0, 0)
    ),
    "edits its input": of(lambda x: x.sub_(0.3).div_(0.4)),
    "divides by the batch's size": of(lambda x: x * 16 / len(x)),
    "centres the batch": of(lambda x: x - x.mean(0)),
    "mixes with its neighbour": of(lambda x: x + torch.cat([torch.zeros_like(x[:1]), x[:-1]])),
    "straight through": of(lambda x: x + (x.sign() - x).detach()),
    "constant buffer": lambda: Part(lambda self, x: x + self.places, places=torch.arange(8.0)),
    "mask": lambda: Part(
        lambda self, x: (x + self.mask).softmax(-1), mask=torch.full((8, 8), -torch.inf).triu(1)
    ),
}

OTHERS = {
    "batch norm, cumulative": lambda: nn.BatchNorm2d(4, momentum=None),
    "instance norm": lambda: nn.InstanceNorm2d(4, affine=True),
    "instance norm, tracked": lambda: nn.InstanceNorm2d(4, track_running_stats=True),
    "rms norm": lambda: nn.RMSNorm(8),
    "local response": lambda: nn.LocalResponseNorm(2),
    "pixel shuffle": lambda: nn.PixelShuffle(2),
    "unfold": lambda: nn.Unfold(3, stride=3),
    "bilinear": lambda: Part(lambda self, x: self.layer(x, x), layer=nn.Bilinear(8, 8, 2)),
    "padding row": lambda: on_tokens(nn.Embedding(6, 3, padding_idx=4)),
    "rare padding row": lambda: on_tokens(nn.Embedding(6, 3, padding_idx=0)),
    "scaled by frequency": lambda: on_tokens(nn.Embedding(6, 3, scale_grad_by_freq=True)),
    "max norm": lambda: on_tokens(nn.Embedding(6, 3, max_norm=1.0)),
    "bag": lambda: on_tokens(nn.EmbeddingBag(6, 3, padding_idx=4)),
    "lstm": lambda: first_output(nn.LSTM(8, 3, batch_first=True, bidirectional=True)),
    "gru": lambda: first_output(nn.GRU(8, 2, batch_first=True)),
    "attention": lambda: first_output(nn.MultiheadAttention(8, 2, batch_first=True), "k", "v"),
    "transformer": lambda: on_rows(nn.TransformerEncoderLayer(8, 2, 8, 0.0, batch_first=True)),
    "old weight norm": lambda: nn.utils.weight_norm(nn.Conv2d(4, 2, 3)),
    "weight norm": lambda: parametrizations.weight_norm(nn.Conv2d(4, 2, 3)),
    "old spectral norm": lambda: nn.utils.spectral_norm(nn.Conv2d(4, 2, 3)),
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Conv2d(4, 2, 3)),
    "pruned": lambda: prune.l1_unstructured(nn.Conv2d(4, 2, 3), "weight", 0.5),
    "data parallel": lambda: nn.DataParallel(nn.Conv2d(4, 2, 3)),
    "script": lambda: torch.jit.script(nn.Conv2d(4, 2, 3)),
    "traced": lambda: torch.jit.trace(nn.Conv2d(4, 2, 3), torch.zeros(2, 4, 8, 8)),
    "forward hook": lambda: hooked(nn.Module.register_forward_hook, lambda _, __, y: y * 2),
    "backward hook": lambda: hooked(
        nn.Module.register_full_backward_hook, lambda _, slopes, __: (slopes[0] * 0.5,)
    ),
    "parameter hook": lambda: hooked(
        lambda m, hook: m.weight.register_hook(hook), torch.zeros_like
    ),
    "tensor hook": lambda: Part(hook_tensor),
    "own backward": of(Reversal.apply),
    "checkpoint": lambda: Part(
        lambda self, x: checkpoint(self.layer, x, use_reentrant=False), layer=nn.Linear(8, 8)
    ),
    "listed parameter": Listed,
    "branches on values": of(lambda x: x if x.mean() > 0 else -x),
    "branches on the batch's size": of(lambda x: x if len(x) > 10 else -x),
    "replaces a buffer": lambda: Part(replace_average, average=torch.zeros(())),
    "updates a buffer": lambda: Part(update_average, average=torch.zeros(())),
    "writes now and then": lambda: Part(
        write_every_third_step, steps=torch.tensor(0), seen=torch.ones(())
    ),
    "counts steps": lambda: Part(count_steps, steps=0),
    "clamps a weight": lambda: Part(clamp_weight, scale=ones()),
    "clamps through data": lambda: Part(clamp_data, scale=ones()),
    "moving teacher": lambda: Part(
        follow_student, student=ones(), teacher=ones().requires_grad_(False)
    ),
    "one layer in float64": lambda: Part(
        lambda self, x: self.layer(x.double()).float(), layer=nn.Linear(8, 8).double()
    ),
}

# No run outside byzlab draws the same numbers, so these are compared between engines.
RANDOM = {
    "dropout": lambda: nn.Dropout(0.3),
    "dropout in place": lambda: Part(
        lambda self, x: (self.drop(x), x)[1], drop=nn.Dropout(0.3, True)
    ),
    "dropout, batch second": lambda: Part(
        lambda self, x: self.drop(x.transpose(0, 1)).transpose(0, 1), drop=nn.Dropout(0.3)
    ),
    "channel dropout": lambda: on_rows(nn.Dropout1d(0.3)),
    "alpha dropout": lambda: nn.AlphaDropout(0.3),
    "random slopes": nn.RReLU,
    "dropout in evaluation": of(lambda x: F.dropout(x, 0.3)),
    "numpy": of(lambda x: x * np.random.uniform(0.5, 1.5)),
    "python": of(lambda x: x * random.uniform(0.5, 1.5)),
    "own generator": lambda: Part(
        lambda self, x: x * self.rng.uniform(0.5, 1.5), rng=np.random.default_rng()
    ),
}


def make(part):
    middle = (STACKABLE | OTHERS | RANDOM)[part]()
    return nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), middle, nn.Flatten(), nn.LazyLinear(10))
