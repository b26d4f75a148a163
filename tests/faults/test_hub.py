"""A node that downloads its model from a Hub on loopback, which is gated and at times busy."""

import threading

import pandas as pd
import pytest

from benchmarks.local_cluster import LocalCluster
from olora_ray.backbone import demo_model as demo
from tests.data.test_fetch import hub_of

pytestmark = pytest.mark.slow

TRAIN = "--preset", "demo", "--tasks", "CB", "--model", "lab/tiny", "--set", "train_rows=32"


def test_a_gated_model_reaches_a_node_whose_first_download_fails(tmp_path):
    demo.save("demo", tmp_path / "model")
    files = {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    hub, node_cache = hub_of({"tiny": files}), tmp_path / "node"
    answer = hub.RequestHandlerClass.do_GET

    def guarded(request):
        is_allowed = request.headers.get("Authorization") == "Bearer secret"
        has_lost_a_group = bool(commands) and "being replaced" in cluster.output(commands[-1])
        is_busy = any(node_cache.rglob("config.json")) and not has_lost_a_group
        if is_allowed and not is_busy:
            return answer(request)
        request.send_response(429 if is_allowed else 401)
        request.send_header("X-Error-Code", "" if is_allowed else "GatedRepo")
        request.send_header("Retry-After", "0")
        request.send_header("Content-Length", "0")
        return request.end_headers()

    hub.RequestHandlerClass.do_GET = hub.RequestHandlerClass.do_HEAD = guarded
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    commands, cluster = [], LocalCluster()
    cluster.environment.pop("HF_TOKEN", None)
    cluster.environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
    cluster.environment |= {"HF_HUB_OFFLINE": "0", "HF_HOME": str(node_cache)}
    with hub, cluster:
        cluster.add_node(cpus=1)
        cluster.environment["HF_HOME"] = str(tmp_path / "driver")
        refused = cluster.command("train", *TRAIN)
        assert refused.wait(120) == 2
        assert "set HF_TOKEN" in cluster.output(refused)

        cluster.environment["HF_TOKEN"] = "secret"  # The node has started without it.
        commands.append(cluster.command("train", *TRAIN, "--results", str(tmp_path / "results")))
        assert commands[0].wait(400) == 0, cluster.output(commands[0])
        assert "being replaced" in cluster.output(commands[0])
        logs = [path for path in cluster.home.rglob("*") if path.suffix in (".log", ".out", ".err")]
        assert not [path for path in logs if b"secret" in path.read_bytes()]
        hub.shutdown()
    assert pd.read_parquet(tmp_path / "results/tables/runs").status.tolist() == ["complete"]
