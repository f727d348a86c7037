"""Downloads, from a hub on loopback."""

import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, hf_api

from llmrl.core.errors import BadInput, Halt
from llmrl.core.watcher import Watcher
from llmrl.llm.local import hub

SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
NEEDED = {
    "config.json": b'{"model_type": "llama", "max_position_embeddings": 512}',
    "tokenizer.json": b"{}",
    "model.safetensors.index.json": json.dumps({"weight_map": dict(enumerate(SHARDS))}).encode(),
    SHARDS[0]: bytes(1_000_000),
    SHARDS[1]: bytes(2_000_000),
}
SPARE = {"onnx/model.onnx": bytes(5_000_000), "pytorch_model.bin": b"x", "modeling.py": b"x"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        files, name = NEEDED | SPARE, self.path.partition("/resolve/main/")[2]
        self.server.log.append(f"{self.command} {name}")
        status, headers, body = 200, {"X-Repo-Commit": "a" * 40}, files.get(name, b"")
        if "/a/gated" in self.path:
            status, headers = 403, {"X-Error-Code": "GatedRepo"}
        elif "/a/model" not in self.path:
            status, headers = 404, {"X-Error-Code": "RepoNotFound"}
        elif name in self.server.broken:
            status = 400
        elif self.path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in files]
            for sibling in siblings if self.server.lists_sizes else ():
                sibling["size"] = len(files[sibling["rfilename"]])
            body = json.dumps({"id": "a/model", "siblings": siblings}).encode()
        self.send_response(status)
        headers |= {"Content-Length": len(body), "ETag": hashlib.sha256(body).hexdigest()}
        for key, value in headers.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Listener(Watcher):
    def __init__(self, log):
        self.log, self.last = log, None

    def notice(self, text):
        self.log.append(text)

    def progress(self, activity, done=0, total=0):
        self.last = (done, total)


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.log, server.broken, server.lists_sizes = [], set(), True
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_size_is_said_first_and_only_needed_files_come(server, capfd):
    assert "downloaded (3 MB)" in hub.describe("a/model")
    listener = Listener(server.log)
    folder = hub.fetch("a/model", listener)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == NEEDED
    said = next(i for i, line in enumerate(server.log) if "Downloading a/model (3 MB)" in line)
    assert set(server.log[:said]) == {"GET "}
    assert listener.last == (3, 3)
    assert capfd.readouterr() == ("", "")


def test_a_mirror_that_lists_no_sizes_is_asked_for_them(server):
    server.lists_sizes = False
    assert "downloaded (3 MB)" in hub.describe("a/model")


def test_a_cached_model_causes_no_request(server):
    folder = hub.fetch("a/model", Watcher())
    server.log.clear()
    assert hub.fetch("a/model", Listener(server.log)) == folder
    assert "already" in hub.describe("a/model")
    assert hub.positions("a/model") == 512
    assert server.log == []


def test_the_window_needs_no_weights(server):
    assert hub.positions("a/model") == 512
    assert not any("safetensors" in line for line in server.log)
    assert "downloaded" in hub.describe("a/model")


def test_a_broken_download_goes_on_later(server):
    server.broken.add(SHARDS[1])
    with pytest.raises(Halt, match="could not be fetched"):
        hub.fetch("a/model", Watcher())
    server.broken.clear()
    assert (hub.fetch("a/model", Watcher()) / SHARDS[1]).is_file()
    assert server.log.count(f"GET {SHARDS[0]}") == 1


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a/typo", "nor a model on huggingface.co"),
        ("a/gated", "HF_TOKEN"),
        *((name, "nor a model's name") for name in ("", "./gone", "~nobody0/x", "a b", "x" * 999)),
    ],
)
def test_a_wrong_name_is_refused(server, name, words):
    with pytest.raises(BadInput, match=words):
        hub.describe(name)


@pytest.mark.parametrize("absent", NEEDED)
def test_a_folder_is_told_what_it_lacks(tmp_path, absent):
    for name in NEEDED.keys() - {absent}:
        (tmp_path / name).write_bytes(NEEDED[name])
    with pytest.raises(BadInput, match=f"has no {absent.removesuffix('.index.json')}"):
        hub.describe(str(tmp_path))


def test_checking_imports_nothing_heavy(tmp_path):
    for name, data in NEEDED.items():
        (tmp_path / name).write_bytes(data)
    program = """
import sys
from llmrl.llm.local import LocalModel
model = LocalModel(sys.argv[1], 0.7, 100, 4096, "auto", "auto", None)
model.check()
print(model.window(), sorted({"torch", "transformers", "numba"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path]) == b"512 []\n"
