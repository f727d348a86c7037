import os
import socket

import pytest

from tests.support.chat_server import KEY
from tests.support.keys import is_secret_name


@pytest.fixture
def keys(monkeypatch):
    """The loopback server's key for every provider, and none of the machine's own."""
    for name in list(os.environ):
        if is_secret_name(name) or name.upper().endswith(("_PROXY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)
    for provider in ("OPENAI", "ANTHROPIC", "GEMINI"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)


@pytest.fixture
def only_own_servers(monkeypatch):
    """Block, and fail on, any look-up of an address that the test did not bind itself."""
    bound, strays = set(), []
    bind, look_up = socket.socket.bind, socket.getaddrinfo

    def noting_bind(self, address):
        bind(self, address)
        bound.add(self.getsockname())

    def guarded_look_up(host, port, *args, **kwargs):
        if (host, port) not in bound:
            strays.append((host, port))
            raise socket.gaierror(f"{host}:{port} is not the test's server")
        return look_up(host, port, *args, **kwargs)

    monkeypatch.setattr(socket.socket, "bind", noting_bind)
    monkeypatch.setattr(socket, "getaddrinfo", guarded_look_up)
    yield
    assert not strays
