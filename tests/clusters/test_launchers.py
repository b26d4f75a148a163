"""The files in clusters/, against Ray's schema and the clouds' API models. No cloud is called."""

import json
import re
import shlex
from pathlib import Path

import pytest
import ray
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start

from olora_ray.runs.presets import PRESETS

ROOT = Path(__file__).parents[2]
LAUNCHERS = ["aws", "gcp", "own-machines"]


def load(name):
    return yaml.safe_load((ROOT / "clusters" / f"{name}.yaml").read_text())


def node_configs(name):
    return [kind["node_config"] for kind in load(name)["available_node_types"].values()]


def start_command(commands):
    """The environment of the `ray start` among these, and its flags as Ray parses them."""
    before, _, flags = commands[-1].rpartition(";")[2].partition("ray start")
    environment = dict(word.split("=") for word in before.split())
    return environment, start.make_context("start", shlex.split(flags)).params


@pytest.mark.parametrize("name", LAUNCHERS)
def test_ray_accepts_the_launcher_and_adds_no_command_of_its_own(name):
    validate_config(config := prepare_config(load(name)))
    for role in ("head", "worker"):
        [command] = config[f"{role}_setup_commands"]
        assert command.startswith("bash ~/olora-ray/clusters/install.sh")


@pytest.mark.parametrize("name", LAUNCHERS)
def test_the_head_is_closed_and_ready_for_the_bare_command(name):
    config = load(name)
    environment, flags = start_command(config["head_start_ray_commands"])
    assert config["auth_mode"] == "token"
    assert flags["dashboard_host"] == "127.0.0.1"
    assert environment["OLORA_RAY_PRESET"] in PRESETS
    assert re.match("s3://|gs://|/", environment["OLORA_RAY_RESULTS"])
    _, worker = start_command(config["worker_start_ray_commands"])
    assert worker["address"] == f"$RAY_HEAD_IP:{flags['port']}"


@pytest.mark.parametrize("name", LAUNCHERS)
def test_mounted_files_exist_and_keep_their_place(name):
    for remote, local in load(name)["file_mounts"].items():
        assert (ROOT / local).exists()
        assert remote == f"~/olora-ray/{local}"


@pytest.mark.parametrize("name", LAUNCHERS)
def test_rays_provider_reads_every_provider_key(name):
    provider = load(name)["provider"]
    folder = Path(ray.__file__).parent / "autoscaler/_private" / provider.pop("type")
    source = "".join(path.read_text() for path in folder.glob("*.py"))
    assert [key for key in provider if f'"{key}"' not in source] == []


def test_aws_nodes_fit_the_ec2_api():
    botocore = pytest.importorskip("botocore.session")
    from botocore.validate import validate_parameters

    ec2 = botocore.get_session().get_service_model("ec2")
    shape = ec2.operation_model("RunInstances").input_shape
    for node in node_configs("aws"):
        validate_parameters(node | {"MinCount": 1, "MaxCount": 1}, shape)
        assert node["InstanceType"] in shape.members["InstanceType"].enum


def test_gcp_nodes_fit_the_compute_api():
    documents = pytest.importorskip("googleapiclient.discovery_cache")
    schemas = json.loads(documents.get_static_doc("compute", "v1"))["schemas"]

    def check(value, schema):
        schema = schemas[schema["$ref"]] if "$ref" in schema else schema
        kinds = {"object": dict, "array": list, "boolean": bool, "string": str}
        assert type(value) is (int if schema.get("format") == "int64" else kinds[schema["type"]])
        assert value in schema.get("enum", [value])
        if isinstance(value, dict):
            for key, item in value.items():
                check(item, schema["properties"][key])
        elif isinstance(value, list):
            for item in value:
                check(item, schema["items"])

    for node in node_configs("gcp"):
        check(node, schemas["Instance"])


def test_rays_autoscaler_accepts_the_kuberay_manifest():
    manifest = load("kuberay")
    manifest["metadata"]["namespace"] = "default"
    kinds = _derive_autoscaling_config_from_ray_cr(manifest)["available_node_types"]
    assert kinds["headgroup"]["resources"]["CPU"] == 0
    assert (kinds["gpu"]["resources"]["GPU"], kinds["gpu"]["max_workers"]) == (1, 4)
    assert manifest["spec"]["authOptions"] == {"mode": "token"}
    head = manifest["spec"]["headGroupSpec"]["rayStartParams"]
    flags = [f"--{key}" if value == "true" else f"--{key}={value}" for key, value in head.items()]
    assert start.make_context("start", flags).params["dashboard_host"] == "127.0.0.1"


def test_kuberay_pods_fit_the_kubernetes_api():
    client = pytest.importorskip("kubernetes", "37").client.ApiClient()
    spec = load("kuberay")["spec"]
    for group in [spec["headGroupSpec"], *spec["workerGroupSpecs"]]:
        pod = client.deserialize(json.dumps(group["template"]), "V1PodTemplateSpec", None)
        # A key that the API lacks would be dropped on the way.
        assert client.sanitize_for_serialization(pod) == group["template"]


def test_all_files_pin_one_ray():
    [version] = re.findall(r"(?m)^ray==(\S+)", (ROOT / "constraints.txt").read_text())
    assert load("kuberay")["spec"]["rayVersion"] == version
    assert f"FROM rayproject/ray:{version}-" in (ROOT / "clusters/Dockerfile").read_text()
