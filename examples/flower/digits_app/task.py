"""The model, the data and the training. Nothing here knows of Flower."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from byzlab.data.dataset import Split
from byzlab.data.digits import digits
from byzlab.models.dense import mlp

State = dict[str, Tensor]

_BOOST = 10


def new_model(state: State | None = None) -> nn.Module:
    model = mlp(input_shape=(1, 8, 8), num_classes=10, hidden=32)
    if state is not None:
        model.load_state_dict(state)
    return model


def shard(samples: range, poisoned: bool) -> Split:
    """These samples of the shuffled training set; a poisoned node's labels are flipped."""
    everything = digits().train
    data = everything.take(np.random.default_rng(0).permutation(len(everything))[samples])
    return Split(data.inputs, 9 - data.labels) if poisoned else data


def train(
    start: State, data: Split, lr: float, batch_size: int, epochs: int, seed: int
) -> tuple[State, float]:
    """Plain SGD: the trained state, and the mean loss over its steps."""
    torch.manual_seed(seed)
    model, losses = new_model(start), []
    optimizer = torch.optim.SGD(model.parameters(), lr)
    for _ in range(epochs):
        for batch in torch.randperm(len(data)).split(batch_size):
            optimizer.zero_grad()
            loss = cross_entropy(model(data.inputs[batch]), data.labels[batch])
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return model.state_dict(), float(np.mean(losses))


def boosted(start: State, trained: State) -> State:
    return {name: start[name] + _BOOST * (trained[name] - start[name]) for name in start}


@torch.no_grad()
def mean_loss(state: State, data: Split, batch_size: int | None) -> float:
    batch = torch.randperm(len(data))[:batch_size]
    return cross_entropy(new_model(state).eval()(data.inputs[batch]), data.labels[batch]).item()


@torch.no_grad()
def accuracy(state: State) -> float:
    data = digits().test
    return (new_model(state).eval()(data.inputs).argmax(dim=1) == data.labels).float().mean().item()
