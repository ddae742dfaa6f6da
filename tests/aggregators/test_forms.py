from collections import OrderedDict
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from aggregators import create
from byzlab import InputError


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))


def filled(weight, statistic=1.0, batches=5):
    state = network().state_dict()
    for name, tensor in state.items():
        tensor.fill_(batches if "batches" in name else statistic if "running" in name else weight)
    return state


def as_arrays(state):
    return [tensor.numpy() for tensor in state.values()]


def test_a_list_of_tensors_or_arrays_is_the_matrix_of_them():
    rows = torch.tensor([[1.0, 8], [2, 4], [9, 6]], dtype=torch.float64)
    answer = create("median")(list(rows))
    assert answer.dtype == torch.float64 and answer.tolist() == [2, 6]
    answer = create("median")(list(rows.numpy()))
    assert isinstance(answer, np.ndarray) and answer.tolist() == [2, 6]
    assert create("mean")([row.view(2, 1).half() for row in rows]).tolist() == [[4], [6]]


def test_a_state_dict_comes_back_with_its_names_shapes_and_types():
    states = [filled(1, 10, 7), filled(2, 30, 3), filled(9, 20, 5), filled(4, 40, 9)]
    before, answer = deepcopy(states), create("median")(states)
    assert type(answer) is OrderedDict
    torch.testing.assert_close(answer, filled(3, 25, 5))  # Counters take the lower median.
    torch.testing.assert_close(states, before)


@pytest.mark.parametrize("model", [None, network()])
@pytest.mark.parametrize("convert", [dict, as_arrays])
def test_buffers_decide_nothing(convert, model):
    # By the weights Krum takes the second. Its statistics lie far out, and the median drops them.
    weights, statistics = [0, 1, 2.5, 50, 90], [1, 1e9, 2, 3, 4]
    states = [convert(filled(*pair)) for pair in zip(weights, statistics, strict=True)]
    answer = create("krum", f=1, model=model)(states)
    assert type(answer) is type(states[0])
    torch.testing.assert_close(answer, convert(filled(1, 3)))


def test_the_mean_weights_buffers_as_it_does_parameters():
    answer = create("mean")([filled(0, 4), filled(4, 8)], sizes=[3, 1])
    torch.testing.assert_close(answer, filled(1, 5))


def test_trained_models_are_measured_from_the_start():
    size = 3 * 4 + 4 + 4 + 4 + 4 * 2 + 2
    defence = create("mean", pre={"clip": {"bound": size**0.5}})  # a step of 1 in each weight
    answer = defence([filled(100.5, 2), filled(900, 4)], start=filled(100))
    torch.testing.assert_close(answer, filled(100 + (0.5 + 1) / 2, 3))


def test_the_root_update_has_the_form_of_the_others():
    answer = create("fltrust")([filled(3), filled(-1)], root_delta=filled(0.5))
    torch.testing.assert_close(answer, filled(0.5))


def test_a_client_with_a_nonfinite_buffer_is_dropped():
    defence = create("mean")
    torch.testing.assert_close(defence([filled(1), filled(7, np.nan)]), filled(1))
    assert defence.outcome.dropped == [1]


def test_tied_weights_count_once_and_frozen_ones_not_at_all():
    model = nn.Sequential(*(nn.Linear(1, 1, bias=False) for _ in range(3)))
    model[1].weight = model[0].weight
    model[2].requires_grad_(False)
    state = {name: torch.tensor([[4.0]]) for name in model.state_dict()}
    answer = create("mean", pre={"clip": {"bound": 1}}, model=model)([state])
    assert [tensor.item() for tensor in answer.values()] == [1, 1, 4]


def test_dictionaries_are_matched_by_name():
    one, other = (
        {"a": torch.ones(1), "b": torch.zeros(1)},
        {"b": torch.zeros(1), "a": torch.ones(1)},
    )
    torch.testing.assert_close(create("mean")([one, other]), one)


@pytest.mark.parametrize(
    ("updates", "cause"),
    [
        ([], "no updates"),
        ([torch.ones(2), torch.ones(3)], r"updates\[1\] has the shape \[3\], not \[2\]"),
        ([{"a": torch.ones(2)}, {"b": torch.ones(2)}], r"updates\[1\] lacks the entry 'a'"),
        ([([np.ones(2)], 10)], "sizes="),
        ([{"a": torch.ones(2, dtype=torch.long)}], "floating-point"),
        ([[1.0, 2.0], [3.0]], "must be a matrix"),
        (filled(1), "not OrderedDict"),
        ([network()], "is a Sequential"),
    ],
)
def test_a_malformed_list_is_refused_with_the_cause(updates, cause):
    with pytest.raises(InputError, match=cause):
        create("mean")(updates)


def test_a_rule_that_uses_f_warns_if_it_is_left_out(caplog):
    create("median"), create("trimmed_mean", f=0)
    assert not caplog.text
    create("trimmed_mean"), create("median", pre="nnm")
    assert caplog.text.count("expects no attacker") == 2
