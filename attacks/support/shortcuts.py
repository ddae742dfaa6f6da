"""Which attacks may craft for many receivers in one call, with `Receivers` in place of a view.

They have no state, and treat each coordinate alone. So any edit ends the shortcut.
"""

from inspect import getfile

from byzlab.core.edits import definition_digest, patches

from ..base import Attack, Sees

# tests/gossip/test_round.py gives the new digest after an edit that keeps to the above.
AS_SHIPPED = {
    "byzlab.attacks.additive_noise.AdditiveNoise": "8325ac9f",
    "byzlab.attacks.alie.Alie": "39ad2b2082a561a3",
    "byzlab.attacks.gaussian.Gaussian": "e1763e0c",
    "byzlab.attacks.gossip.dissensus.Dissensus": "93d8408e4fedf480373059cb",
    "byzlab.attacks.gossip.neighbours.Duplicate": "5f11c95f82a561a3",
    "byzlab.attacks.gossip.neighbours.LocalAlie": "7302b3a482a561a3",
    "byzlab.attacks.ipm.Ipm": "318401ba",
    "byzlab.attacks.sign_flip.SignFlip": "184a14bd",
}


def takes_receivers(attack: Attack) -> bool:
    kind = type(attack)
    if attack.sees == Sees.DEFENCE or "craft" in vars(attack) or patches(kind):
        return False
    shipped = AS_SHIPPED.get(f"{kind.__module__}.{kind.__name__}")
    return shipped is not None and shipped == digest_of(kind)


def digest_of(kind: type[Attack]) -> str:
    """Of the class, and of those between it and `Attack`."""
    owners = kind.__mro__[: kind.__mro__.index(Attack)]
    return "".join(definition_digest(getfile(owner), owner.__name__)[:8] for owner in owners)
