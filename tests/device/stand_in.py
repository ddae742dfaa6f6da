"""A stand-in for a GPU, on which `device=cuda` runs unchanged on a machine that has none.

Its tensors are ordinary ones whose storage is marked. They claim to be on `cuda:0`, refuse what
CUDA refuses, and warn of each wait for the device as `torch.cuda.set_sync_debug_mode` does. The
mark is on the storage, and not a subclass, so that it lasts through `vmap` and `nn.Parameter`.
"""

import warnings
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch._C import _functorch
from torch.overrides import TorchFunctionMode

from tests.device.waits import WAIT, caller

CUDA = torch.device("cuda:0")
_Generator = torch.Generator


def _names(text):
    return frozenset(text.split())


_CLAIMS = {"device": CUDA, "is_cuda": True, "is_cpu": False, "get_device": 0}
_NEED_NO_DEVICE = _names(
    "shape dtype ndim size dim numel __len__ requires_grad is_floating_point _parse_to "
    "_has_compatible_shallow_copy_type is_same_size view_as expand_as reshape_as"
)
_MOVES = _names("to cpu cuda type_as as_tensor asarray")
_COPIES = _names("tensor new_tensor")
_WAITS = _names(
    "item tolist numpy __bool__ __int__ __float__ __index__ __contains__ __repr__ __format__ "
    "equal allclose is_nonzero nonzero argwhere masked_select unique unique_consecutive bincount "
    "linalg_cholesky linalg_eig linalg_eigh linalg_eigvalsh linalg_inv linalg_lstsq linalg_pinv "
    "linalg_solve linalg_svd linalg_svdvals"
)
_READ_NUMBERS = _names("arange full full_like new_full linspace")
_TAKE_NO_HOST_SCALAR = _names("cat concat stack hstack vstack")
_PRODUCTS = _names("matmul __matmul__ mm bmm mv dot addmm addmv linear")


class StandIn(TorchFunctionMode):
    """`faults` keeps what was refused, since the code under test may catch the error."""

    def __init__(self):
        super().__init__()
        self.faults, self.warns = [], False

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        if name in ("__get__", "__set__"):
            name = "set " * (name == "__set__") + getattr(func.__self__, "__name__", "")
        if name in _CLAIMS and args and isinstance(args[0], Tensor) and _is_marked(args[0]):
            return _CLAIMS[name]
        if name == "_parse_to" and _by_side(args)[0]:  # as in `module.to(tensor)`
            return CUDA, *func(*args, **kwargs)[1:]
        if name in _NEED_NO_DEVICE or name in _CLAIMS or name == "set data":
            return func(*args, **kwargs)
        if name in _MOVES or name in _COPIES:
            return self._transfer(name, func, args, kwargs)

        there, here = _by_side((*args, *kwargs.values()))
        is_made_there = bool(there)
        if kwargs.get("device") is not None:
            is_made_there, here = _is_cuda(kwargs["device"]), []
            kwargs = kwargs | {"device": "cpu"} if is_made_there else kwargs
        if (generator := kwargs.get("generator")) is not None and (
            _is_cuda(generator.device) != is_made_there
        ):
            self._refuse(RuntimeError, f"{name} has a generator of another device type")
        if there and name in ("__getitem__", "__setitem__"):
            self._check_indexing(*args)
            is_made_there = _is_marked(args[0])
        elif there and name == "copy_":
            is_made_there = _is_marked(args[0])
            if here and not (kwargs.get("non_blocking") or any(args[2:])):
                self.wait()
        elif there:
            self._check(name, args, kwargs, there, here)
        result = func(*args, **kwargs)
        if is_made_there:
            of_host = [_holder(tensor) for tensor in here]
            for holder in map(_holder, _tensors((result,))):
                if not any(holder is other for other in of_host):
                    holder.is_on_stand_in = True
        return result

    def wait(self, *_):
        if self.warns:
            warnings.warn_explicit(WAIT, UserWarning, *caller())

    def _refuse(self, error, message):
        self.faults.append("{}:{}: {}".format(*caller(), message))
        raise error(message)

    def _check(self, name, args, kwargs, there, here):
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            self._refuse(TypeError, "can't convert cuda:0 device type tensor to numpy")
        is_in_place = args and name.endswith("_") and not name.endswith("__")
        written = args[0] if is_in_place else kwargs.get("out")
        if any(t.ndim or t is written or name in _TAKE_NO_HOST_SCALAR for t in here):
            self._refuse(RuntimeError, f"{name} needs all tensors on the same device")
        if name in _PRODUCTS and not there[0].is_floating_point() and not there[0].is_complex():
            self._refuse(RuntimeError, f"{name} is not implemented for integers")
        factors, _ = _by_side([kwargs.get(key) for key in ("alpha", "beta", "value")])
        repeats, _ = _by_side([*args[1:2], kwargs.get("repeats")])
        if (
            name in _WAITS
            or factors
            or (name in _READ_NUMBERS and _by_side(args[name != "arange" :])[0])
            or (name == "where" and len(args) + len(kwargs) == 1)
            or (name == "repeat_interleave" and repeats and "output_size" not in kwargs)
        ):
            self.wait()

    def _check_indexing(self, tensor, index, *assigned):
        parts = index if isinstance(index, tuple) else (index,)
        ends = [end for part in parts if isinstance(part, slice) for end in (part.start, part.stop)]
        arrays = [p for p in parts if isinstance(p, list) or getattr(p, "ndim", 0)]
        there, _ = _by_side(arrays)
        numbers = [t for t in _by_side((*parts, *ends))[0] if not t.ndim]
        masks = [t for t in there if t.dtype == torch.bool]
        value, is_there = assigned[0] if assigned else tensor, _is_marked(tensor)
        is_foreign = (isinstance(value, Tensor) and _is_marked(value)) != is_there
        if (there and not is_there) or (arrays and is_foreign and getattr(value, "ndim", 0)):
            self._refuse(RuntimeError, "indexing needs all tensors on the same device")
        is_number = is_foreign and is_there and not getattr(value, "ndim", 0)
        if is_number and (len(masks) == len(arrays) == 1 or (not arrays and tensor[index].ndim)):
            masks, is_foreign = [], False  # torch fills it in without sending it.
        sent = len(arrays) - len(there) if is_there else 0
        for _ in range(len(numbers) + len(masks) + sent + is_foreign):
            self.wait()

    def _transfer(self, name, func, args, kwargs):
        source, *rest = args[name == "new_tensor" :]
        was_there = isinstance(source, Tensor) and _is_marked(source)
        goes_there = {"cpu": False, "cuda": True}.get(name, was_there)
        for place in (*args[: name == "new_tensor"], *rest, kwargs.get("device")):
            if isinstance(place, Tensor | str | torch.device):
                goes_there = _is_marked(place) if isinstance(place, Tensor) else _is_cuda(place)
        if not isinstance(source, Tensor | np.ndarray):
            for _ in _by_side((source,))[0]:  # A list of tensors is read a number at a time.
                self.wait()
        on_host = ["cpu" if _is_cuda(a) else a for a in args]
        options = kwargs | {"device": "cpu"} if _is_cuda(kwargs.get("device")) else kwargs
        result = source if name == "cuda" else func(*on_host, **options)
        if goes_there != was_there:
            result = result.clone() if name in _MOVES else result
            if not kwargs.get("non_blocking", next((a for a in rest if type(a) is bool), False)):
                self.wait()
        if goes_there:
            _holder(result).is_on_stand_in = True
        return result


def _is_cuda(place):
    return isinstance(place, str | torch.device) and str(place).startswith("cuda")


def _holder(tensor):
    """What bears the mark."""
    with torch._C.DisableTorchFunction():
        while _functorch.is_functorch_wrapped_tensor(tensor):
            tensor = _functorch.get_unwrapped(tensor)
        return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _is_marked(tensor):
    return hasattr(_holder(tensor), "is_on_stand_in")


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _by_side(values):
    """The tensors on the device, and those on the host."""
    there, here = [], []
    for tensor in _tensors(values):
        (there if _is_marked(tensor) else here).append(tensor)
    return there, here


class _DeviceGenerator(_Generator):
    device = CUDA


class _OfEitherDevice(type):
    def __call__(cls, device="cpu"):
        return _DeviceGenerator() if _is_cuda(device) else _Generator(device)

    def __instancecheck__(cls, value):
        return isinstance(value, _Generator)


class _AutocastOnHost(torch.autocast):
    def __init__(self, device_type, *arguments, **options):
        super().__init__("cpu", *arguments, **options)


@contextmanager
def standing_in():
    """Within this, and in this thread, `cuda` is the stand-in. It draws as the CPU does."""
    stand_in = StandIn()
    cuda = {
        "device": nullcontext,
        "device_count": lambda: 1,
        "get_device_name": lambda *_: "a stand-in for a GPU",
        "get_device_properties": lambda _: SimpleNamespace(total_memory=16e9),
        "get_rng_state": lambda _: torch.zeros(0, dtype=torch.uint8),
        "manual_seed": lambda _: None,
        "max_memory_allocated": lambda _: 0,
        "reset_peak_memory_stats": lambda _: None,
        "set_rng_state": lambda *_: None,
        "set_sync_debug_mode": lambda mode: setattr(stand_in, "warns", mode == "warn"),
        "synchronize": stand_in.wait,
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        stack.enter_context(patch("torch.Generator", _OfEitherDevice("Generator", (), {})))
        stack.enter_context(patch("torch.autocast", _AutocastOnHost))
        # A real GPU's tests must not be handed the stand-in's datasets, or the reverse.
        stack.enter_context(patch.dict("byzlab.data.loading._loaded", clear=True))
        yield stack.enter_context(stand_in)
