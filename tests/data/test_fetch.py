"""`fetch` against a Hub on loopback. The library reads its address once, hence a process."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from safetensors.torch import load, save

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
_INSPECT = """
import huggingface_hub
from olora_ray.runs.models import inspect_model
from olora_ray.utils.errors import InputError
for name in ("whole", "sharded", "pickled", "lost-shard", "renamed", "whole"):
    try:
        print(inspect_model(f"lab/{name}").revision)
    except InputError as error:
        print(str(error).splitlines()[0])
    huggingface_hub.constants.HF_HUB_OFFLINE = name == "renamed"
"""


def hub_of(models):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            files = next((own for n, own in models.items() if f"/lab/{n}/" in f"{path}/"), {})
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


def run_beside_hub(models, script, tmp_path):
    with hub_of(models) as hub, ThreadPoolExecutor() as thread:
        thread.submit(hub.serve_forever)
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": "0",
        }
        command = [sys.executable, "-c", script]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        hub.shutdown()
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_fetched_model_loads_with_no_network_and_no_pickle_comes_along(tmp_path):
    demo.save("demo", tmp_path / "model")
    files = {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    run_beside_hub({"tiny": files | {"pytorch_model.bin": b"pickle"}}, _FETCH_THEN_LOAD, tmp_path)
    cached = tmp_path.glob("cache/**/snapshots/**/*model.*")
    assert [file.name for file in cached] == ["model.safetensors"]


def test_a_hub_model_is_checked_by_its_headers_and_no_weights_are_kept(tmp_path):
    demo.save("demo", tmp_path / "model")
    rest = {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    weights = load(rest.pop("model.safetensors"))
    shard_of = {name: f"model-{n % 2}.safetensors" for n, name in enumerate(weights)}
    index = {"model.safetensors.index.json": json.dumps({"weight_map": shard_of}).encode()}
    first, second = (
        {file: save({name: weights[name] for name in weights if shard_of[name] == file})}
        for file in ("model-0.safetensors", "model-1.safetensors")
    )
    models = {
        "whole": {"model.safetensors": save(weights)},
        "sharded": index | first | second,
        "pickled": {"pytorch_model.bin": b"pickle"},
        "lost-shard": index | first,
        "renamed": {"model.safetensors": save({f"module.{k}": v for k, v in weights.items()})},
    }
    said = run_beside_hub({name: rest | own for name, own in models.items()}, _INSPECT, tmp_path)
    causes = COMMIT, COMMIT, "no .safetensors", "lacks model-1", "random values", "HF_HUB_OFFLINE"
    for cause, line in zip(causes, said.splitlines(), strict=True):
        assert cause in line
    assert not list(tmp_path.glob("cache/**/snapshots/**/*.safetensors"))
