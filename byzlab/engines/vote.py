"""Several models as one classifier, which answers as most of them do."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


def count_votes(outputs: Iterable[Tensor]) -> Tensor:
    """`[samples, classes]`, from each model's logits. One whose logits aren't finite abstains."""

    def ballots(logits: Tensor) -> Tensor:
        is_cast = logits.isfinite().all(dim=1, keepdim=True)
        blank = torch.zeros_like(logits, dtype=torch.long)
        return blank.scatter_(1, logits.argmax(dim=1, keepdim=True), is_cast.long())

    each = map(ballots, outputs)
    return sum(each, next(each))


def vote_logits(counts: Tensor) -> Tensor:
    """Log-shares, with a vote added to each class so that the loss is finite.

    Equal counts give equal logits, so the lowest class wins a tie in `argmax`.
    """
    return counts.float().log1p().log_softmax(dim=1)


class MajorityVote(nn.Module):
    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, inputs: Tensor) -> Tensor:
        return vote_logits(count_votes(member(inputs.clone()) for member in self.members))
