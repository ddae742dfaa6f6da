import socket
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
import torch

from byzlab.config.options import option_node
from byzlab.data.loading import load_dataset


@pytest.fixture
def load(tmp_path):
    """Load a packaged dataset option, with this test's folder as `data_dir`."""

    def load(name, **changes):
        node = {**option_node("dataset", name), **changes}
        return load_dataset(node, tmp_path, torch.device("cpu"))

    return load


@pytest.fixture
def web(tmp_path_factory, monkeypatch):
    """A loopback server of `folder`. It lists its `requests`, and can `hang_up` half way."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    web = SimpleNamespace(folder=tmp_path_factory.mktemp("web"), requests=[], hang_up=False)

    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, outputfile):
            web.requests.append(self.path)
            content = source.read()
            outputfile.write(content[: len(content) // 2] if web.hang_up else content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=web.folder)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        web.url = f"http://127.0.0.1:{server.server_port}"
        yield web
        server.shutdown()


@pytest.fixture
def offline_url(monkeypatch):
    """A loopback port that is ours, and on which nothing listens."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
