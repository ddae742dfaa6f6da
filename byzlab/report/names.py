"""Options, keys and fields as a paper spells them. A name that isn't listed stays as it is."""

import re
from collections.abc import Mapping, Sequence

from byzlab.report.keys import ABSENT, is_case

_OPTIONS = {
    "aggregator": {
        "alignins": "AlignIns",
        "auror": "Auror",
        "backdoor_indicator": "BackdoorIndicator",
        "balance": "BALANCE",
        "bridge": "BRIDGE",
        "bulyan": "Bulyan",
        "cached_momenta": "Cached momenta",
        "caf": "CAF",
        "centered_clipping": "Centered clipping",
        "cge": "CGE",
        "clipped_clustering": "Clipped clustering",
        "clipped_differences": "Clipped differences",
        "clipped_gossip": "ClippedGossip",
        "crfl": "CRFL",
        "cs_plus": "CS+",
        "deepsight": "DeepSight",
        "dnc": "DnC",
        "dp_fedavg": "DP-FedAvg",
        "err": "ERR",
        "err_lfr": "ERR + LFR",
        "faba": "FABA",
        "feddlad": "FedDLAD",
        "fednga": "Fed-NGA",
        "fedredefense": "FedREDefense",
        "fedseca": "FedSECA",
        "flame": "FLAME",
        "flare": "FLARE",
        "flcert": "FLCert",
        "fldetector": "FLDetector",
        "fldetector_no_restart": "FLDetector, no restart",
        "flshield": "FLShield",
        "fltrust": "FLTrust",
        "foolsgold": "FoolsGold",
        "freqfed": "FreqFed",
        "gas": "GAS",
        "geometric_median": "Geometric median",
        "gts": "GTS",
        "huber": "Huber",
        "ios": "IOS",
        "krum": "Krum",
        "lasa": "LASA",
        "lfr": "LFR",
        "local_faba": "FABA (local)",
        "lockdown": "Lockdown",
        "mars": "MARS",
        "masa": "MASA",
        "mda": "MDA",
        "meamed": "MeaMed",
        "mean": "Mean",
        "median": "Median",
        "monna": "MoNNA",
        "mudhog": "MUD-HoG",
        "mudhog_released": "MUD-HoG (released)",
        "multi_krum": "Multi-Krum",
        "multi_metrics": "Multi-Metrics",
        "oracle": "Oracle",
        "residual": "Residual",
        "robust_lr": "Robust LR",
        "root_only": "Root set only",
        "rsa": "RSA",
        "sequential_clipping": "Sequential clipping",
        "sign_vote": "Sign vote",
        "signguard": "SignGuard",
        "smea": "SMEA",
        "snowball": "Snowball",
        "sparsefed": "SparseFed",
        "trimmed_mean": "Trimmed mean",
        "ubar": "UBAR",
        "weak_dp": "Weak DP",
        "zeno": "Zeno",
    },
    "pre": {
        "arc": "ARC",
        "bucketing": "Bucketing",
        "clip": "Clip",
        "foundation": "FoundationFL",
        "nnm": "NNM",
        "none": "None",
    },
    "repair": {
        "clp": "CLP",
        "distil": "Distil",
        "feature_shift": "FST",
        "fine_tune": "Fine-tuning",
        "none": "No repair",
        "project": "Project",
        "root_alone": "Augmented root set only",
    },
    "attack": {
        "a3fl": "A3FL",
        "adaptive_alie": "Adaptive ALIE",
        "adaptive_ipm": "Adaptive IPM",
        "additive_noise": "Additive noise",
        "agr_tailored": "AGR-tailored",
        "alie": "ALIE",
        "alie_partial": "ALIE (partial)",
        "backdoor": "Backdoor",
        "blended": "Blended",
        "cerberus": "Cerberus",
        "chameleon": "Chameleon",
        "composed": "Composed",
        "constrain_and_scale": "Constrain-and-scale",
        "dba": "DBA",
        "dissensus": "Dissensus",
        "duplicate": "Duplicate",
        "edge_case": "Edge-case",
        "fang_gaussian": "Fang (Gaussian)",
        "fang_krum": "Fang (Krum)",
        "fang_krum_partial": "Fang (Krum, partial)",
        "fang_trim": "Fang (trim)",
        "fang_trim_partial": "Fang (trim, partial)",
        "free_rider": "Free rider",
        "gaussian": "Gaussian",
        "iba": "IBA",
        "inflate_loss": "Inflated loss",
        "inflate_size": "Inflated size",
        "ipm": "IPM",
        "label_flip": "Label flip",
        "layerwise": "LP",
        "local_alie": "ALIE (local)",
        "mimic": "Mimic",
        "min_max": "Min-Max",
        "min_max_partial": "Min-Max (partial)",
        "min_sum": "Min-Sum",
        "min_sum_partial": "Min-Sum (partial)",
        "model_replacement": "Model replacement",
        "mpaf": "MPAF",
        "mudhog_exp1": "MUD-HoG Exp1",
        "mudhog_exp2": "MUD-HoG Exp2",
        "neurotoxin": "Neurotoxin",
        "noise": "Noise",
        "none": "No attack",
        "nonfinite": "Non-finite",
        "pgd": "PGD",
        "poisonedfl": "PoisonedFL",
        "repair_aware": "Repair-aware",
        "rop": "ROP",
        "shift_back": "Shift-back",
        "hidra": "HIDRA",
        "semantic": "Semantic",
        "sign_flip": "Sign flip",
        "sparse": "Sparse hybrid",
        "spectral": "Spectral",
        "strike": "STRIKE",
        "targeted_flip": "Targeted flip",
        "three_d_fed": "3DFed",
        "unreliable": "Unreliable",
    },
    "algorithm": {
        "dasha_page": "DASHA-PAGE",
        "ditto": "Ditto",
        "dp_sgd": "DP-SGD",
        "ef21": "EF21",
        "fedbn": "FedBN",
        "fedrep": "FedRep",
        "marina": "MARINA",
        "plain": "Plain",
        "saga": "SAGA",
        "scaffold": "SCAFFOLD",
    },
    "compression": {
        "none": "Uncompressed",
        "qsgd": "QSGD",
        "rand_k": "Rand-k",
        "sign": "Sign",
        "top_k": "Top-k",
    },
    "dataset": {
        "breast_cancer": "Breast Cancer Wisconsin",
        "a9a": "Adult (a9a)",
        "cifar10": "CIFAR-10",
        "cifar100": "CIFAR-100",
        "digits": "Digits",
        "fashion_mnist": "Fashion-MNIST",
        "mnist": "MNIST",
    },
    "model": {
        "cnn": "CNN",
        "fang_cnn": "CNN",
        "lenet": "LeNet",
        "logreg": "linear",
        "mlp": "MLP",
        "resnet18": "ResNet-18",
    },
    "partition": {
        "dirichlet": "Dirichlet",
        "groups": "Groups",
        "identical": "Identical",
        "iid": "IID",
        "shards": "Shards",
        "sorted": "Sorted",
    },
    "topology": {
        "erdos_renyi": "Erdős–Rényi",
        "edge_list": "Edge list",
        "none": "Server",
        **{name: name.capitalize() for name in ("complete", "dumbbell", "octopus", "pull")},
        **{name: name.capitalize() for name in ("regular", "ring", "torus")},
        "small_world": "Small world",
        "two_castles": "Two castles",
        "two_worlds": "Two worlds",
    },
    "selection": {
        "afl": "AFL",
        "data_size": "By size",
        "power_of_choice": "Power-of-Choice",
        "power_of_choice_batch": "Power-of-Choice (batch)",
        "power_of_choice_stale": "Power-of-Choice (stale)",
        "uniform": "Uniform",
    },
}
_KEYS = {
    "aggregator": "Defence",
    "algorithm": "Algorithm",
    "attack": "Attack",
    "compression": "Compression",
    "dataset": "Dataset",
    "metric": "Metric",
    "model": "Model",
    "num_byzantine": "Attackers",
    "num_clients": "Clients",
    "partition": "Partition",
    "partition.alpha": "\N{GREEK SMALL LETTER ALPHA}",
    "pre": "Pre-aggregation",
    "repair": "Repair",
    "scenario": "Scenario",
    "selection": "Selection",
    "topology": "Topology",
}
_BARE = re.compile(r"true|false|null|-?[\d.]+(e[-+]\d+)?|\[[^a-z]*\]")
_FIELDS = {
    "accuracy": "Test accuracy",
    "aggregation_seconds": "Aggregation time (s a round)",
    "auroc": "Test AUROC",
    "best_accuracy": "Test accuracy at the best validation round",
    "bytes_read": "Bytes received by clients",
    "bytes_written": "Bytes sent by clients",
    "certified_by_attackers": "Certified accuracy by attackers",
    "false_alarm_rate": "False-alarm rate",
    "lifespan": "Lifespan (rounds)",
    "local_accuracy": "Accuracy of local training",
    "local_computations": "FLOPs",
    "loss": "Test loss",
    "macro_f1": "Test macro-F1",
    "mae": "Test MAE",
    "peak_memory_mb": "Peak memory (MB)",
    "micro_f1": "Test micro-F1",
    "perplexity": "Test perplexity",
    "r2": "Test R²",
    "rmse": "Test RMSE",
    "samples": "Samples processed",
    "seconds": "Time in rounds (s)",
    "simulated_seconds": "Simulated time (s)",
    "train_loss": "Training loss",
    "unpoisoned_success": "Never poisoned",
    "unrepaired_accuracy": "Test accuracy before the repair",
    "unrepaired_attack_success": "Attack success before the repair",
}


def field_title(field: str) -> str:
    name, _, entry = field.partition(".")
    title = _FIELDS.get(name, name.replace("_", " ").capitalize())
    return f"{title}, {_OPTIONS['attack'].get(entry, entry)}" if entry else title


class Names:
    """The user's own labels, then, for a paper, the spellings above."""

    def __init__(self, labels: Mapping[str, str] | None = None, *, paper: bool = True) -> None:
        self._labels, self._paper = labels or {}, paper

    def key(self, key: str) -> str:
        if is_case(key) and self._paper:
            return self._labels.get(key, key.rpartition(".")[2].capitalize())
        return self._labels.get(key, _KEYS.get(key, key) if self._paper else key)

    def option(self, key: str, label: str) -> str:
        if label in self._labels or not self._paper:
            return self._labels.get(label, label)
        known = _OPTIONS.get(key.removesuffix(".name"), {})
        return "+".join(known.get(part, part) for part in label.split("+"))

    def heading(self, key: str, label: str) -> str:
        """An option by its name, and a number with its key, since `0.1` alone says nothing."""
        if label == ABSENT:
            return ""
        speaks = label in self._labels or is_case(key) or not _BARE.fullmatch(label)
        return self.option(key, label) if speaks else f"{self.key(key)} = {label}"

    def phrase(self, keys: Sequence[str], labels: Sequence[str]) -> str:
        """Some keys' values, for a caption."""
        pairs = [pair for pair in zip(keys, labels, strict=True) if pair[1] != ABSENT]
        if len(pairs) > 1:
            pairs = [pair for pair in pairs if pair not in (("pre", "none"), ("repair", "none"))]
        return ", ".join(self.heading(key, label) for key, label in pairs)
