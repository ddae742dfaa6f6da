import pytest

import byzlab
from byzlab.runs import memory


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["server.window=5"], "server.window has no effect"),
        (["early_stop.patience=3"], "set evaluation.validation"),
        (["early_stop.delta=0.1"], "until early_stop.patience is set"),
        (["evaluation.metric=loss"], "set evaluation.validation"),
        (["evaluation.validation=0.001"], "holds out no sample"),
        (["evaluation.unseen=0.01"], "is 0 of 20 clients"),
        (["evaluation.unseen=0.5", "per_round=11"], "exceeds the 10 clients"),
        (["finetune.lr=0.1"], "lr needs finetune.epochs"),
        (["baseline=local", "aggregator=median"], "an aggregator"),
        (["baseline=global", "attack=sign_flip", "num_byzantine=1"], "an attack"),
        (["baseline=global", "per_round=1"], "per_round"),
    ],
)
def test_a_setting_without_effect_is_an_error(overrides, message):
    with pytest.raises(byzlab.InputError, match=message):
        byzlab.build(overrides)


def test_the_window_is_for_any_rule_with_a_history():
    assert (
        byzlab.build(["aggregator=mudhog_released", "server.window=5"]).server.history.window == 5
    )


def test_an_attack_that_never_starts_is_reported(caplog):
    byzlab.build(["attack=sign_flip", "num_byzantine=1", "attack.start=31"])
    assert "sign_flip never acts" in caplog.text


@pytest.mark.parametrize(
    ("setting", "copies", "remedy"),
    [
        (["seed=0"], 0, "per_round"),
        (["aggregator=mudhog"], 100 * (3 + 1), "server.window"),
        (["local.momentum=0.9", "local.keep_state=true"], 100, "keep_state=false"),
        (["baseline=local"], 100, "own models"),
    ],
)
def test_state_that_cannot_fit_is_refused(setting, copies, remedy, monkeypatch):
    overrides = ["model=logreg", "num_clients=100", "per_round=10", *setting]
    needed = (10 + 1 + copies) * 650 * 4  # the cohort, the model, and the setting's own
    monkeypatch.setattr(memory, "device_memory", lambda _: needed)
    byzlab.build(overrides)
    monkeypatch.setattr(memory, "device_memory", lambda _: needed - 1)
    with pytest.raises(byzlab.InputError, match=f"needs about {needed / 1e9:.3g} GB.*{remedy}"):
        byzlab.build(overrides)
