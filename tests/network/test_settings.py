"""Refusals at start-up. Nothing here opens a socket."""

import sys

import pytest

import byzlab
from byzlab.network.settings import is_loopback

ELSEWHERE = "transport.address=192.0.2.1:7000"  # reserved for documentation


def settings_of(*overrides):
    pytest.importorskip("grpc")
    return byzlab.build(["transport=grpc", *overrides]).server.pool.transport.settings


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret").write_text("0123456789abcdef-secret\n")
    return tmp_path / "secret"


@pytest.mark.parametrize(
    "host", ["0.0.0.0", "[::]", "192.0.2.1", "localhost.example", "127.1.example"]
)
def test_only_loopback_counts_as_loopback(host):
    assert not is_loopback(f"{host}:1")
    assert all(is_loopback(f"{own}:1") for own in ("127.0.0.1", "[::1]", "localhost"))


def test_another_address_needs_both_tls_and_a_token(secret):
    tls = [f"transport.cert={secret}", f"transport.key={secret}"]
    for half in ([], tls, [f"transport.token_file={secret}"]):
        with pytest.raises(byzlab.InputError, match="needs TLS and a join token"):
            settings_of(ELSEWHERE, *half)
    with pytest.raises(byzlab.InputError, match=r"set transport\.ca"):
        settings_of(f"transport.token_file={secret}").allow_dialling("192.0.2.1:7000")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["attack=alie", "num_byzantine=2"], "needs to see other clients' updates"),
        (["transport.address=localhost"], "host:port"),
        (["transport.address=unix:7000"], "host:port"),
        (["transport.spawn=21"], "exceeds the 20 clients"),
        (["transport.cert=c.pem"], "set together"),
        (["baseline=local"], "a network transport"),
    ],
)
def test_bad_settings_are_named(overrides, message):
    with pytest.raises(byzlab.InputError, match=message):
        settings_of(*overrides)


def test_a_token_typed_in_place_of_its_file_is_not_repeated():
    with pytest.raises(byzlab.InputError, match="must name a file") as raised:
        settings_of("transport.token_file=hunter2hunter2hunter2")
    assert "hunter2" not in str(raised.value)


def test_without_grpcio_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(byzlab.InputError, match=r"pip install '\.\[grpc\]'"):
        byzlab.build(["transport=grpc"])
