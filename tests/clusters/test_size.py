import json
import threading
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ray.autoscaler._private.kuberay import node_provider
from ray.autoscaler._private.util import prepare_config
from werkzeug import Response
from werkzeug.serving import make_server, make_ssl_devcert

from olora_ray.execution.layout import Demand, Layout, Node, lay_out
from olora_ray.execution.ray.growth import at_full_size, largest_cluster
from olora_ray.utils.errors import InputError
from tests.clusters.test_launchers import load


@pytest.mark.parametrize("name", ["aws", "gcp"])
def test_a_launcher_counts_with_all_its_workers(name):
    config = prepare_config(load(name))
    assert largest_cluster(config) == [Node(0), *[Node(8, 1)] * 4]
    assert largest_cluster(config | {"max_workers": 2}) == [Node(0), *[Node(8, 1)] * 2]


@pytest.mark.parametrize(("status", "pods"), [(200, 4), (403, 1), (500, 1)])
def test_a_raycluster_counts_with_all_its_pods_or_else_with_those_that_run(
    status, pods, tmp_path, monkeypatch, caplog
):
    """KubeRay answers 403 to the head of a cluster that has no autoscaler."""
    manifest = load("kuberay")
    manifest["metadata"]["namespace"] = "lab"
    keys = make_ssl_devcert(str(tmp_path / "api"), "localhost")
    server = make_server("127.0.0.1", 0, Response(json.dumps(manifest), status), ssl_context=keys)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = partial(node_provider.url_from_resource, kubernetes_host=f"localhost:{server.port}")
    monkeypatch.setattr(node_provider, "url_from_resource", url)
    monkeypatch.setattr(node_provider, "load_k8s_secrets", lambda: ({}, keys[0], None))
    for name, value in {"RAY_CLUSTER_NAME": "olora-ray", "RAY_CLUSTER_NAMESPACE": "lab"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("no_proxy", "localhost")
    try:
        assert at_full_size([Node(0), Node(6, 1)]) == [Node(0), *[Node(6, 1)] * pods]
    finally:
        server.shutdown()
    assert ("cannot be read" in caplog.text) == (status == 500)


def test_spare_gpus_make_the_groups_larger():
    assert lay_out([Node(0), Node(64, 8)], Demand(parallel=2)) == Layout(2, 4, 1, on_gpu=True)


@settings(derandomize=True)
@given(st.lists(st.integers(1, 8), min_size=1, max_size=5), st.integers(1, 20))
def test_by_default_no_group_of_gpus_spans_nodes(gpus, parallel):
    layout = lay_out([Node(0), *(Node(64, count) for count in gpus)], Demand(parallel=parallel))
    assert layout.keeps_groups_whole
    assert layout.groups <= sum(count // layout.workers for count in gpus)


def test_a_group_spans_nodes_if_it_is_asked_to():
    assert not lay_out([Node(8, 1)] * 4, Demand(workers=2)).keeps_groups_whole


def test_a_request_that_can_never_be_met_is_explained():
    with pytest.raises(InputError, match="needs 6 GPUs, but the cluster can have at most 4"):
        lay_out([Node(8, 1)] * 4, Demand(workers=2, groups=3))


@settings(derandomize=True)
@given(st.lists(st.integers(1, 64), min_size=1, max_size=5), st.integers(1, 20))
def test_the_default_layout_fits_on_the_nodes(cores, parallel):
    layout = lay_out(list(map(Node, cores)), Demand(parallel=parallel))
    assert 1 <= layout.groups <= parallel
    assert layout.groups * layout.workers <= sum(count // layout.threads for count in cores)


@settings(derandomize=True)
@given(
    st.lists(st.tuples(st.integers(1, 64), st.integers(0, 8), st.integers(1, 200)), min_size=1),
    st.integers(1, 40),
    st.integers(1, 20),
)
def test_the_default_layout_fits_in_memory_unless_one_worker_does_not(sizes, need, parallel):
    nodes = [Node(*size) for size in sizes]
    layout = lay_out(nodes, Demand(parallel=parallel, worker_memory=need))
    assert layout.groups * layout.workers <= max(sum(node.memory // need for node in nodes), 1)


def test_cores_that_memory_leaves_idle_become_threads():
    nodes = [Node(16, memory=25e9)]
    assert lay_out(nodes, Demand(parallel=9, worker_memory=10e9)) == Layout(2, 1, 8, on_gpu=False)
    assert lay_out(nodes, Demand(groups=4, worker_memory=10e9)).groups == 4


def test_a_pods_memory_is_read_from_its_settings():
    kinds = {"pod": {"resources": {"CPU": 6, "memory": 24e9}, "max_workers": 1}}
    (node,) = largest_cluster({"available_node_types": kinds, "max_workers": 1})
    assert node.memory == 24e9
