"""`fetch` against a Hub on loopback. The library reads its address once, hence a process."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from olora_ray.backbone import demo_model as demo

pytestmark = pytest.mark.slow

COMMIT = "a" * 40
_FETCH_THEN_LOAD = """
import sys, torch, huggingface_hub
from olora_ray.__main__ import main
from olora_ray.backbone.loading import load
from olora_ray.runs.models import inspect_model
assert main("fetch --preset demo --tasks CB --model lab/tiny".split()) == 0
huggingface_hub.constants.HF_HUB_OFFLINE = True
load(inspect_model("lab/tiny").base(), torch.device("cpu"))
"""


def hub_of(files):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            if "/resolve/" in path:
                body = files.get(path.rpartition("/")[2])
            elif "/tree/" in path:
                tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": n} for n in files]
                body = None if "chat_templates" in path else json.dumps(tree).encode()
            else:
                siblings = [{"rfilename": name} for name in files]
                body = json.dumps({"id": "lab/tiny", "sha": COMMIT, "siblings": siblings}).encode()
            self.send_response(404 if body is None else 200)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("X-Error-Code", "EntryNotFound" if body is None else "")
            self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"" if self.command == "GET" else b"")

        do_HEAD = do_GET

    return ThreadingHTTPServer(("127.0.0.1", 0), Hub)


def test_a_fetched_model_loads_with_no_network_and_no_pickle_comes_along(tmp_path):
    demo.save("demo", tmp_path / "model")
    files = {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    with hub_of(files | {"pytorch_model.bin": b"pickle"}) as hub, ThreadPoolExecutor() as thread:
        thread.submit(hub.serve_forever)
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": "0",
        }
        command = [sys.executable, "-c", _FETCH_THEN_LOAD]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        hub.shutdown()
    assert done.returncode == 0, done.stderr
    assert [file.name for file in tmp_path.glob("cache/**/*model.*")] == ["model.safetensors"]
