"""Every shipped option, and the settings that take other paths, each as a very small run."""

from functools import cache

import numpy as np
from PIL import Image

from byzlab.config.composition import compose_config
from byzlab.config.options import option_names, option_node, packaged_configs

SMALL = "num_clients=7 num_byzantine=2 f=1 rounds=2 local.steps=2 local.batch_size=8"

# These choose files, processes, samples or neighbours, and compute nothing on the device.
_ON_THE_HOST = {"dataset", "experiment", "hydra", "measure", "partition", "resources"}
_ON_THE_HOST |= {"topology", "transport"}
_LEFT_OUT = {
    "attack=none",
    "instructions=callable",  # a user's own
    "model=custom",
    "scenario=custom",
    "model=huggingface",  # It needs a download.
}

_IMAGES = "dataset=npz dataset.path=images.npz"
_TABLE = "dataset=csv dataset.path=table.csv"
_TEXT = "dataset=text dataset.path=texts.csv"
_TOKENS = f"{_TEXT} objective=next_token model=lstm model.hidden=8"
_SHORT_PLAN = "attack.horizon=2 attack.rehearsals=8 attack.samples=16"
_GENTLE = "local.steps=1 local.lr=1e-3"  # or rounding soon flips ReLUs in so deep a network
_ESTIMATORS = "dasha_page", "ef21", "marina", "saga"
_MUDHOG = "num_clients=12 num_byzantine=0 scenario.level=1"

_NEEDS = {
    "aggregator=backdoor_indicator": "aggregator.epochs=2 aggregator.samples=8",
    "aggregator=crfl": "aggregator.vote.copies=4",
    "aggregator=deepsight": "aggregator.samples=8",
    "aggregator=fedredefense": "aggregator.iterations=4 aggregator.threshold=1.5",
    "aggregator=fldetector": "aggregator.warmup=0 aggregator.window=1 rounds=4",
    "aggregator=fldetector_no_restart": "aggregator.warmup=0 aggregator.window=1 rounds=4",
    "aggregator=masa": "aggregator.epochs=1",
    "aggregator=mudhog": "aggregator.warmup=1",
    "aggregator=mudhog_released": "aggregator.warmup=1",
    "aggregator=snowball": "aggregator.warmup=0 aggregator.epochs=2 aggregator.tuning_epochs=1",
    "algorithm=fedbn": "model.batch_norm=true",
    **{f"algorithm={name}": "local.steps=1 compression=rand_k" for name in _ESTIMATORS},
    "attack=a3fl": "attack.trigger.steps=2 attack.trigger.unlearning_steps=1",
    "attack=chameleon": "attack.training.epochs=1",
    "attack=edge_case": "attack.trigger.path=${data_dir}/outside.npz",
    "attack=iba": "attack.trigger.steps=2",
    "attack=planner": _SHORT_PLAN,
    "attack=planner_backdoor": _SHORT_PLAN,
    "attack=repair_aware": "attack.trigger.steps=2 repair=fine_tune repair.steps=2",
    "attack=search": "attack.rehearsals=16 aggregator=krum",
    "attack=search_backdoor": "attack.rehearsals=8",
    "attack=shift_back": "num_byzantine=4",
    "model=bucketing_cnn": f"{_IMAGES} local.steps=1 per_round=3",
    "model=char_lstm": "dataset=npz dataset.path=characters.npz model.hidden=8",
    "model=cnn": f"{_IMAGES} model.channels=[2,2] model.hidden=8",
    "model=fang_cnn": _IMAGES,
    "model=lenet": _IMAGES,
    "model=lstm": f"{_TEXT} model.hidden=8",
    "model=mudhog_fashion": f"{_IMAGES} local.steps=1 per_round=3",
    "model=mudhog_mnist": _IMAGES,
    "model=resnet18": f"{_IMAGES} model.width=2 model.norm=batch {_GENTLE}",
    "model=resnet20": f"{_IMAGES} model.width=2 {_GENTLE}",
    "model=text_bag": _TEXT,
    "objective=imbalanced": _TABLE,
    "objective=multilabel": f"{_TABLE} dataset.label_column=[label,other]",
    "objective=next_token": _TOKENS,
    "objective=regression": f"{_TABLE} dataset.label_column=size",
    "repair=distil": "repair.steps=2",
    "repair=feature_shift": "repair.steps=2",
    "repair=fine_tune": "repair.steps=2",
    "repair=root_alone": "repair.steps=2",
    "scenario=mudhog_exp1": _MUDHOG,
    "scenario=mudhog_exp2": _MUDHOG,
}

_SETTINGS = [
    "engine=loop model.batch_norm=true model.dropout=0.2 local.momentum=0.9 local.keep_state=true",
    "model.batch_norm=true model.dropout=0.2 local.momentum=0.9 local.keep_state=true",
    "precision=bfloat16",
    "precision=float64 log.train=true model=linear local.weight_decay=0.1",
    "per_round=3 algorithm=ef21 local.steps=1 compression=top_k compression.then=qsgd",
    "attack=composed attack/trigger=chequered",
    "attack=composed attack/trigger=tail",
    "topology=pull topology.peers=3 aggregator=median model.batch_norm=true",
    f"algorithm=dp_sgd model=lenet {_IMAGES}",
    "local.proximal=0.1 local.clip=1 local.weight_decay=0.01",
    "local.optimizer={_target_:torch.optim.Adam} local.keep_state=true",
    "evaluation.validation=0.2 evaluation.unseen=0.2 finetune.steps=1 log.client_tests=true",
    "early_stop.patience=1 evaluation.validation=0.2 early_stop.scope=client log.norms=true",
    "baseline=local num_byzantine=0",
    "baseline=global num_byzantine=0",
    "num_byzantine=0 num_fake=1 attack=mpaf",
    f"attack=composed attack/trigger=phrase attack.trigger.text=d model=text_bag {_TEXT}",
    f"attack=composed attack/trigger=columns +attack.trigger.values.size=9 {_TABLE}",
    "dataset=torch dataset.lazy=true dataset.train._target_=tests.device.parts.pairs",
    "dataset=image_folder dataset.path=pictures dataset.augment=true",
]


def every_part():
    """Each part's overrides, by its name."""
    groups = {path.parent.name for path in packaged_configs().glob("*/*.yaml")} - _ON_THE_HOST
    found = {}
    for group in sorted(groups):
        for name in option_names(group):
            graph = "topology=complete" * (
                ".gossip." in option_node(group, name).get("_target_", "")
            )
            if (part := f"{group}={name}") not in _LEFT_OUT:
                found[part] = f"{part} {_NEEDS.get(part, '')} {graph}"
    return found | {" ".join(lines.split()[:2]): lines for lines in _SETTINGS}


@cache
def config_of(lines, data_dir):
    return compose_config([*overrides_of(lines), f"data_dir={data_dir}"])


def overrides_of(lines):
    """With an attacker, unless the part says who attacks. A later value of a key wins."""
    names_attackers = any(key in lines for key in ("scenario=m", "num_byzantine=0"))
    given = f"{SMALL} {'' if names_attackers else 'attack=sign_flip'} {lines}".split()
    return list({line.partition("=")[0]: line for line in given}.values())


def write_data(folder):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(70, 32, 32), dtype=np.uint8)
    np.savez(folder / "images.npz", x=images, y=np.arange(70) % 10)
    np.savez(folder / "characters.npz", x=rng.integers(10, size=(70, 5)), y=np.arange(70) % 10)
    np.savez(folder / "outside.npz", x_train=images[:20, :8, :8], x_test=images[20:30, :8, :8])
    for number, image in enumerate(images):
        (folder / "pictures" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[:8, :8]).save(folder / "pictures" / str(number % 2) / f"{number}.png")
    rows = [f"{rng.random():.2f},{rng.random():.2f},{n % 2},{n % 3 // 2}\n" for n in range(70)]
    (folder / "table.csv").write_text("age,size,label,other\n" + "".join(rows))
    texts = [f"{' '.join(rng.choice(list('abcd'), 3 + n % 3))},{n % 2}\n" for n in range(70)]
    (folder / "texts.csv").write_text("text,label\n" + "".join(texts))


def pairs():
    rng = np.random.default_rng(0)
    return [(rng.random(4, np.float32), number % 2) for number in range(70)]
