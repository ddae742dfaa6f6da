from itertools import product

import pytest
import torch
from torch import nn

from byzlab.engines.dropout import key_dropout


def keyed(layer):
    model = nn.Sequential(layer)
    key_dropout(model)
    return model


def test_it_drops_p_and_rescales_the_rest():
    outputs = keyed(nn.Dropout(0.2))(torch.ones(200, 500))
    assert outputs.unique().tolist() == [0, 1.25]
    assert (outputs == 0).float().mean() == pytest.approx(0.2, abs=0.005)  # 4 deviations


def test_successive_masks_are_independent():
    model = keyed(nn.Dropout(0.5))
    first, second = (model(torch.ones(100_000)) for _ in range(2))
    assert (first == second).float().mean() == pytest.approx(0.5, abs=0.007)
    assert (first[1:] == first[:-1]).float().mean() == pytest.approx(0.5, abs=0.007)


def test_channel_dropout_drops_whole_channels():
    outputs = keyed(nn.Dropout2d(0.5))(torch.ones(10, 10, 2, 2))
    assert outputs.sum(dim=(2, 3)).unique().tolist() == [0, 8]


def test_evaluation_drops_nothing():
    assert keyed(nn.Dropout(0.5)).eval()(torch.ones(50)).tolist() == [1] * 50


@pytest.mark.filterwarnings("ignore:dropout.d")
@pytest.mark.parametrize(
    ("kind", "ndim"),
    [(nn.Dropout1d, 2), (nn.Dropout1d, 3), *product((nn.Dropout2d, nn.Dropout3d), (2, 3, 4, 5))],
)
def test_values_share_a_draw_along_the_same_dimensions_as_in_torch(kind, ndim):
    def varies(layer):
        outputs = layer(torch.ones(30, 10, 2, 2, 2)[(..., *[0] * (5 - ndim))])
        return [bool(outputs.diff(dim=dim).any()) for dim in range(ndim)]

    assert varies(keyed(kind(0.5))) == varies(kind(0.5))


def test_a_keyed_layer_is_still_the_users_layer():
    layer, ones = nn.Dropout(0.5, inplace=True), torch.ones(100)
    layer.register_forward_hook(lambda _, __, outputs: outputs + 1)
    model = keyed(layer)
    assert isinstance(model[0], nn.Dropout)
    assert model(ones).unique().tolist() == [1, 3]
    assert ones.unique().tolist() == [0, 2]
