"""Attackers that are added to the population, and hold no data."""

from byzlab.config.components import parameters_of
from byzlab.config.limits import MOST
from byzlab.config.settings import Settings
from byzlab.data.federated import FederatedData
from byzlab.errors import InputError


def add_fake_clients(settings: Settings, data: FederatedData) -> int:
    """Returns the declared number of attackers, of whom `num_fake` are the added ones."""
    declared, fakes = settings.num_byzantine, settings.num_fake
    if not fakes:
        return declared
    if data.num_clients + fakes > (most := MOST["num_clients"]):
        raise InputError(f"num_fake = {fakes:,} takes the clients past the limit of {most:,}")
    if parameters_of(settings.scenario):
        data.add_fakes(fakes)
        return declared
    if 0 < declared < fakes:
        raise InputError(
            f"num_byzantine = {declared} counts the {fakes} fake clients too: "
            "raise it, or leave it at 0"
        )
    if "_target_" in settings.attack:  # Under attack=none nobody joins, and f stays as declared.
        data.add_fakes(fakes)
    return declared or fakes
