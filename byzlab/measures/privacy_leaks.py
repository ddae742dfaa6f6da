"""The ways, known before a run starts, in which private samples reach its model without noise."""

from collections.abc import Iterator
from inspect import signature

from byzlab.config.components import locate, resolve
from byzlab.core.edits import patches
from byzlab.core.reach import Reach, names_of, texts_of
from byzlab.measures.base import RunView
from byzlab.store.sources import is_all_shipped

_READS_LOSSES = {"losses", "last_losses", "honest_claims"}
_MECHANISM = {"aggregate", "correct", "exposure", "prepare", "reply", "broadcast", "__call__"}


def leaks(run: RunView, mechanism: object, by_client: bool) -> Iterator[str]:
    """`mechanism` is the rule or the algorithm that adds the noise."""
    yield from _through_preparation(run)
    yield from _through_attacks(run, by_client)
    yield from _through_own_code(run, mechanism, by_client)
    if run.server.defence.needs.root_size:
        yield "the rule's root set is taken from the clients' samples, and gets no noise"
    if run.server.plan.repair.root_size:
        yield "the repair's root set is taken from the clients' samples, and gets no noise"
    if run.settings.early_stop.patience is not None:
        yield "early stopping reads the clients' samples without noise"


def _through_preparation(run: RunView) -> Iterator[str]:
    workload = run.workload
    for what, remedy in workload.data.dataset.fitted.items():
        yield f"the training samples decide {what}, without noise ({remedy})"
    builder = locate(run.settings.model, "model")
    takes_data = "for_dataset" in signature(builder).parameters
    for prepare in (type(workload.objective).prepare, *[builder] * takes_data):
        if "train" in _own_names(prepare):
            yield f"{prepare.__qualname__} may read the training samples, without noise"


def _through_attacks(run: RunView, by_client: bool) -> Iterator[str]:
    adversary, dataset = run.adversary, run.workload.data.dataset
    attack_class = resolve("byzlab.attacks.Attack")
    for group in adversary.groups:
        if by_client and group.attack.sees.name in ("ALL_UPDATES", "DEFENCE"):
            yield f"{group.name} reads honest updates, and passes them on"
        parts = Reach(group.attack).objects.values()
        if any(isinstance(part, attack_class) and part.reads_all_samples for part in parts) or (
            {"dataset", "train"} <= _own_names(group.attack)
        ):
            yield f"{group.name} reads samples that honest clients hold"
    if adversary.targeted and len(dataset.input_shape) == 3 and dataset.pixel_scale.is_measured:
        yield "the training samples decide the trigger's white (store pixels from 0 to 1)"


def _through_own_code(run: RunView, mechanism: object, by_client: bool) -> Iterator[str]:
    changed = {name.partition(".")[2] for name in patches(type(mechanism))}
    changed.update(n for cls in type(mechanism).__mro__ if _is_own(cls) for n in vars(cls))
    for method in sorted(changed & _MECHANISM):
        yield f"your {type(mechanism).__name__}.{method} replaces the mechanism that is accounted"
    # DP-SGD's steps are counted as they are asked for, whatever the server does with them.
    unchecked = set(run.config["wiring"]) - (set() if by_client else {"server"})
    for part in sorted(unchecked):
        if not is_all_shipped(run.config["wiring"][part]):
            yield f"your wiring.{part} may use clients' data in ways that are not accounted"
    if not by_client and _own_names(run.methods, type(run.server)) & _READS_LOSSES:
        yield "your code reads the losses that clients report, which have no noise"


def _own_names(*parts: object) -> set[str]:
    """The attributes and globals that a user's code names, in these or in what they call."""
    functions = filter(_is_own, Reach(*parts).functions)
    return {
        name
        for function in functions
        for name in names_of(function.__code__) | texts_of(function.__code__)
    }


def _is_own(code: object) -> bool:
    return code.__module__.partition(".")[0] not in ("byzlab", "builtins")
