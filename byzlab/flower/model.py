"""Converting between Flower's array records and byzlab's vectors and buffers."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from flwr.app import ArrayRecord, RecordDict
from torch import Tensor, nn

from byzlab.core.layout import Layout, ModelState
from byzlab.core.updates import Updates
from byzlab.engines.copies import copy_of
from byzlab.engines.user_models import check_types
from byzlab.errors import InputError
from byzlab.flower.records import LOSS, SIZE, logger, number


class GlobalModel:
    """A private copy of the module, which knows parameters from buffers, tied and frozen ones."""

    def __init__(self, module: nn.Module) -> None:
        check_types(module)
        self._module = copy_of(module)
        self.layout = Layout(self._module)
        self.initial = self.layout.read(self._module)
        self._kinds = {
            name: (tensor.new_empty(0, device="cpu").numpy().dtype, tuple(tensor.shape))
            for name, tensor in self._module.state_dict().items()
        }

    def load(self, arrays: ArrayRecord) -> ModelState:
        try:
            self._module.load_state_dict(self._tensors(arrays))
        except InputError as error:
            raise InputError(f"the global arrays are not the model's state_dict: {error}") from None
        return self.layout.read(self._module)

    def arrays(self, state: ModelState) -> ArrayRecord:
        self.layout.write(self._module, state)
        return ArrayRecord(self._module.state_dict())

    def delta_from(self, start: ModelState, train: Callable[[nn.Module], object]) -> Tensor:
        """The change that `train` makes to a copy of this model."""
        self.layout.write(module := copy_of(self._module), start)
        train(module)
        return self.layout.read(module).weights - start.weights

    def updates(self, answers: Mapping[int, RecordDict], start: ModelState) -> Updates:
        """A row for each client. One that doesn't fit the model is NaN, so the defence drops it."""
        updates = Updates.blank(list(answers), start)
        for row, (client, content) in enumerate(answers.items()):
            updates.sizes[row], updates.losses[row] = number(content, SIZE), number(content, LOSS)
            try:
                tensors = self._tensors(_only_record(content))
            except InputError as error:
                logger.warning("Client %d sent a malformed model: %.500s", client, error)
                updates.deltas[row] = torch.nan
                continue
            updates.deltas[row].copy_(self.layout.flatten(tensors)).sub_(start.weights)
            for name, values in updates.buffers.items():
                values[row] = tensors[name]
        return updates

    def _tensors(self, arrays: ArrayRecord) -> dict[str, Tensor]:
        if odd := self._kinds.keys() ^ set(arrays):
            raise InputError(f"{min(odd)!r} is {'missing' if min(odd) in self._kinds else 'extra'}")
        tensors = {}
        for name, (dtype, shape) in self._kinds.items():
            # An array's declared shape and dtype need not be those of its bytes.
            try:
                values = arrays[name].numpy()
            except Exception as error:  # NumPy raises many kinds of error on malformed bytes.
                raise InputError(f"{name!r} is unreadable") from error
            if not isinstance(values, np.ndarray) or (values.dtype, values.shape) != (dtype, shape):
                raise InputError(f"{name!r} must be {dtype} of shape {list(shape)}")
            tensors[name] = torch.from_numpy(values)
        return tensors


def _only_record(content: RecordDict) -> ArrayRecord:
    records = list(content.array_records.values())
    if len(records) != 1:
        raise InputError(f"a reply must hold one ArrayRecord, not {len(records)}")
    return records[0]
