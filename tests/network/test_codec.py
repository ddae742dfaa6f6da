import json

import numpy as np
import pytest
import torch

from byzlab.core.layout import ModelState
from byzlab.core.tasks import Instruction
from byzlab.network import codec
from byzlab.protocol import messages

LIMITS = codec.Limits(10_000, 8 << 20, torch.device("cpu"))
REPORT = "byzlab.Report"


def decode(frames):
    frames = iter(frames)
    return codec.decode(next(frames), frames, LIMITS)


def raw(header, *arrays):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return [codec.PREFIX.pack(b"byz1", 1, len(text)), text, *arrays]


def report(dtype="<f8", shape=(1,), **fields):
    arrays = [{"dtype": dtype, "shape": shape, "is_tensor": False}]
    return {"kind": REPORT, "arrays": arrays, "fields": {"values": {"a": {"$array": 0}}, **fields}}


def test_a_model_that_clients_share_is_sent_once_in_small_frames():
    buffers = {"count": torch.tensor(7), "mask": torch.tensor([[True, False]]).T}
    model, how = ModelState(torch.randn(1_500_000), buffers), Instruction(0.1, 8, steps=2)
    sent = messages.Train(
        clients=[3, 4], round=2, model={3: model, 4: model}, instructions={3: how, 4: how}
    )
    frames = list(codec.frames(codec.encode(9, sent)))
    assert max(map(len, frames)) < 4 << 20 < 6_000_000 < sum(map(len, frames)) < 6_002_000
    serial, got = decode(frames)
    assert (serial, got.clients, got.round, got.instructions) == (9, [3, 4], 2, {3: how, 4: how})
    torch.testing.assert_close(got.model[4].tensors(), model.tensors(), rtol=0, atol=0)


def test_the_format_is_json_and_little_endian_bytes():
    _, got = decode(raw(report("<i2", (2,)), b"\x01\x00", b"\x00\x01"))
    assert got.values["a"].tolist() == [1, 256]


@pytest.mark.parametrize(
    "frames",
    [
        [b"\x80\x04pickle"],
        [codec.PREFIX.pack(b"byz1", 1, 2**60)],
        raw(b"{not json"),
        raw(b"[" * 9000),
        raw([1]),
        raw(report("|O")),
        raw(report(shape=(-1,))),
        raw(report(shape=(2**30, 2**30))),
        raw(report(shape=(2**20 + 1,))),
    ],
)
def test_a_bad_header_is_refused_before_any_array_is_allocated(frames, monkeypatch):
    monkeypatch.setattr(np, "empty", None)
    with pytest.raises(codec.Malformed) as raised:
        decode(frames)
    assert "TypeError" not in str(raised.value)


@pytest.mark.parametrize(
    "frames",
    [
        raw(report(), b"short"),
        raw(report(), b"nine long"),
        raw(report(clients="all"), bytes(8)),
        raw(report(values={"a": [1.0]}), bytes(8)),
        raw(report(values={"a": {"$array": 5}}), bytes(8)),
        raw(report(shape=(0, 2**39, 2**39))),
    ],
)
def test_a_body_that_breaks_its_types_is_refused(frames):
    with pytest.raises(codec.Malformed):
        decode(frames)


def test_an_unknown_kind_is_logged_and_imports_nothing(caplog):
    assert decode(raw({**report(), "kind": "os.system"}, bytes(8))) == (1, None)
    assert "unknown kind 'os.system'" in caplog.text
