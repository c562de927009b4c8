"""A real server on a local database, and a channel that reaches it through the proxy."""

import os
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from place_order import connect
from proxy import Proxy


@pytest.fixture(scope="session")
def server():
    environment = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    with tempfile.TemporaryDirectory() as folder:
        command = ["onceward", "serve", "--listen", "127.0.0.1:0", "--data-dir", folder]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as child:
            try:
                line = next(line for line in child.stdout if line.startswith("Listening on "))
                token = Path(folder, "token").read_text().strip()
                yield SimpleNamespace(port=int(line.rpartition(":")[2]), token=token)
            finally:
                child.terminate()
                child.communicate()


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def channel(proxy):
    with connect(proxy.address) as channel:
        yield channel
