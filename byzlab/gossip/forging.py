"""The attackers' messages, which are crafted for each receiver."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from byzlab.core.doubles import Double
from byzlab.core.tasks import Task
from byzlab.core.updates import Crafted, Updates
from byzlab.engines.workload import Workload
from byzlab.errors import Illegal, InputError
from byzlab.gossip.inboxes import Inboxes
from byzlab.gossip.replicas import Replica
from byzlab.protocol.neighbourhoods import Neighbourhoods
from byzlab.protocol.reports import expected_samples
from byzlab.protocol.understudy import Understudy
from byzlab.topology.mixing import Mixing
from byzlab.topology.network import Network
from byzlab.topology.receivers import Receiver

if TYPE_CHECKING:
    from attacks import Attack
    from attacks.support.adversary import Adversary
    from attacks.support.scenario import Group


class Forger:
    def __init__(self, adversary: "Adversary", network: Network, workload: Workload) -> None:
        self._adversary, self._network, self._workload = adversary, network, workload
        # By receiver and group: the attack's copy, or None if the receiver needs none.
        self._attacks: dict[int, dict[str, Replica[Attack] | None]] = {}
        for group in adversary.groups:
            is_copied = group.attack.per_receiver and not adversary.crafts_together
            original = Double(group.attack) if is_copied else None
            for node in self._receivers_of(group):
                replica = None if original is None else Replica(original)
                self._attacks.setdefault(node, {})[group.name] = replica
        self.forges_together = adversary.crafts_together
        self._is_member = np.isin(np.arange(network.size), list(adversary.roles))
        self._originals = {group.name: group.attack for group in adversary.groups}
        self._before_crafting: dict[str, Double[Attack]] = {}
        self._round = 0  # the latest that it has observed

    def observe(self, number: int, tasks: Mapping[int, Task]) -> None:
        """A copy follows its receiver's model, and the attack itself an attacker's own."""
        adversary = self._adversary
        adversary.log, self._round, self._before_crafting = {}, number, {}
        if adversary.roles:
            adversary.observe(number, tasks[min(adversary.byzantine or adversary.roles)].start)
        for node, replicas in self._attacks.items():
            for replica in filter(None, replicas.values()):
                with replica.double.acting() as attack:
                    attack.observe_model(number, tasks[node].start.weights.clone())

    def as_reported(self, updates: Updates, tasks: Mapping[int, Task]) -> Updates:
        """With the attackers' false losses, and the samples that their sizes would imply."""
        losses, samples, number = updates.losses.copy(), updates.samples.copy(), self._round
        for node in self._adversary.attackers_in(number):
            row = int(np.searchsorted(updates.ids, node))
            losses[row] = self._adversary.reported_loss(number, node, float(losses[row]))
            samples[row] = expected_samples(self._workload, tasks[node], updates.sizes[row])
        return replace(updates, losses=losses, samples=samples)

    def targets(self, mixing: Mixing) -> set[int]:
        """The nodes that get a crafted message in this round."""
        is_active = np.zeros(self._network.size, bool)
        for group in self._adversary.groups:
            is_active[list(group.members)] = group.attack.crafts and group.timing.covers(
                self._round
            )
        return self._attacks.keys() & mixing.receivers[is_active[mixing.senders]].tolist()

    def most_rows(self, senders: np.ndarray) -> int:
        """How many of these senders' messages it may replace."""
        return int(self._is_member[senders].sum())

    def forge_together(self, inboxes: Inboxes, targets: set[int]) -> None:
        """Replace the attackers' rows at all of a group's targets, if it `forges_together`."""
        group, alike = inboxes.group, defaultdict(list)
        is_ours, nodes = self._is_member[group.senders], group.nodes.tolist()
        for at, count in enumerate(is_ours.sum(axis=1).tolist()):
            if nodes[at] in targets:
                alike[count].append(at)
        for count, members in alike.items():
            ats = np.array(members)[:, None]
            honest, ours = np.split(is_ours[members].argsort(kind="stable"), [-count], axis=1)
            own = (honest < group.own[ats]).sum(axis=1)
            index, weights = group.rows[ats, honest], group.weights[ats, honest]
            shown = index, own, weights, inboxes.sizes[ats, honest]
            stack = Neighbourhoods(inboxes.table, *shown, f=0, round=self._round)
            attackers = group.senders[ats, ours], group.rows[ats, ours], group.weights[ats, ours]
            models = self._adversary.craft_together(
                stack, [nodes[at] for at in members], attackers, partial(inboxes.starts, members)
            )
            inboxes.replace(ats, ours, models)
            if self._adversary.log:
                self._adversary.log["receiver"] = nodes[members[-1]]

    def forge(
        self,
        updates: Updates,
        receiver: Receiver,
        tasks: Mapping[int, Task],
        understudy: Callable[[], Understudy],
    ) -> Crafted:
        """Overwrite the attackers' rows in one node's inbox."""
        number, sizes = self._round, updates.sizes.copy()

        def as_reported(sent: Updates) -> Updates:
            samples = sent.samples.copy()
            for row in np.flatnonzero(sent.sizes != sizes):
                samples[row] = expected_samples(
                    self._workload, tasks[sent.ids[row]], sent.sizes[row]
                )
            return replace(sent, samples=samples)

        with ExitStack() as stack:
            attacks = {
                name: stack.enter_context(
                    replica.double.acting() if replica else self._trained(name)
                )
                for name, replica in self._attacks[receiver.node].items()
            }
            facing = self._adversary.facing(number, receiver, attacks)
            if facing.rehearses:
                understudy = cache(understudy)
                stack.enter_context(understudy().checking_isolation(updates))
            crafted = facing.craft(number, updates, as_reported, understudy)
        if (updates.sizes != sizes).any():
            updates.samples[:] = as_reported(updates).samples
        if facing.log:
            self._adversary.log |= facing.log | {"receiver": receiver.node}
        return crafted

    def state_dict(self) -> dict[str, Any]:
        return {key: replica.state_dict() for key, replica in self._replicas().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for key, replica in self._replicas().items():
            replica.load_state_dict(state[key])

    def _trained(self, name: str) -> AbstractContextManager["Attack"]:
        """An attack as training left it. Its `craft` may count on being called once in a round.

        So the round's first receiver gets the attack itself, and the others copies from before.
        """
        attack = self._originals[name]
        if name in self._before_crafting:
            return self._before_crafting[name].copy().acting()
        if attack.crafts:
            self._before_crafting[name] = Double(attack).copy()
        return nullcontext(attack)

    def _replicas(self) -> dict[str, "Replica[Attack]"]:
        return {
            f"{node} {name}": replica
            for node, replicas in self._attacks.items()
            for name, replica in replicas.items()
            if replica is not None
        }

    def _receivers_of(self, group: "Group") -> list[int]:
        """The honest nodes that it may ever craft for."""
        network, attack, victim = self._network, group.attack, group.aim.victim
        if attack.needs_server:
            raise Illegal(
                f"{group.name} can't run at a node: it needs a server, and a graph has none"
            )
        if attack.needs_fixed_graph and network.fixed is None:
            raise Illegal(f"{group.name} needs a fixed graph, and topology=pull has none")
        if group.aim.reference == "origin" and attack.sees.name == "DEFENCE":
            raise InputError(f"{group.name} rehearses on a node's rule: leave its reference null")
        is_member = np.isin(np.arange(network.size), list(group.members))
        is_reached = network.is_honest.copy()
        if network.fixed is not None:
            is_reached &= network.fixed.weight_of(is_member) > 0
        if victim is None:
            return list(np.flatnonzero(is_reached).tolist())
        node = network.weakest_node if victim == "weakest" else victim
        if node >= network.size or not is_reached[node]:
            raise InputError(f"the victim, {node}, is no honest neighbour of {group.name}'s nodes")
        if attack.changes_training and not attack.per_receiver:
            raise Illegal(
                f"{group.name} poisons training, which every neighbour gets: set no victim"
            )
        return [node]
