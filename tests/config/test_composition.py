import shutil

from byzlab.config import composition
from byzlab.config.composition import compose_config


def test_a_recalled_composition_keeps_nothing_of_an_earlier_run():
    first = compose_config(["aggregator=krum", "aggregator.power=4", "seed=3"])
    first["local"]["lr"] = -1
    second = compose_config(["aggregator=krum"])
    assert (second["aggregator"]["power"], second["seed"], second["local"]["lr"]) == (2, 0, 0.1)


def test_an_edited_file_is_composed_again(tmp_path, monkeypatch):
    shutil.copytree(composition.packaged_configs(), tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(composition, "packaged_configs", lambda: tmp_path)
    monkeypatch.setattr(composition, "_recalled", {})
    for text in ("a: 1", "a: 1", "a: 2"):
        (tmp_path / "option.yaml").write_text(text)
        compose_config([])
    assert len(composition._recalled) == 2
