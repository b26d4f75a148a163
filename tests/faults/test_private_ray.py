"""A command with no cluster to join."""

import ipaddress
import os
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from benchmarks.local_cluster import until

pytestmark = pytest.mark.slow

# The searches of several orders run in threads, and the first of them to need Ray starts it.
SEARCH = "--preset demo --order 1 2 --trials 1 --confirm 1 --set train_rows=32"


def assert_all_end(processes):
    alive = psutil.wait_procs(processes, timeout=30)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_it_keeps_to_loopback_outlasts_the_search_and_leaves_no_process(tmp_path):
    command = [sys.executable, "-m", "olora_ray.tune", *SEARCH.split(), "--results", tmp_path]
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "GLOO_"))}
    environment["RAY_ADDRESS"] = "local"
    driver = psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
    started, addresses = set(), set()

    def watch():
        with suppress(psutil.Error):
            for process in [driver, *driver.children(recursive=True)]:
                started.add(process)
                addresses.update(link.raddr.ip for link in process.net_connections() if link.raddr)
        return driver.poll() is not None

    until(watch, "the search")
    assert driver.returncode == 0
    assert "winner minus this" in driver.communicate()[0]
    assert {address.removeprefix("::ffff:") for address in addresses} - {"::1"} == {"127.0.0.1"}
    assert len(started) > 5
    assert_all_end(started - {driver})


def is_loopback(address):
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


def test_no_socket_listens_beyond_loopback_while_two_workers_train(tmp_path):
    flags = "--preset demo --tasks MNLI,CB --workers 2 --set train_rows=32 --set zero_stage=2"
    command = [sys.executable, "-m", "olora_ray.train", *flags.split(), "--results", tmp_path]
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "GLOO_"))}
    driver = psutil.Popen(command, env=environment | {"RAY_ADDRESS": "local"})
    listeners = set()

    def watch():
        processes = []
        with suppress(psutil.Error):
            processes = [driver, *driver.children(recursive=True)]
        for process in processes:
            with suppress(psutil.Error):
                for link in process.net_connections():
                    is_open_udp = link.type == socket.SOCK_DGRAM and link.laddr and not link.raddr
                    if link.status == psutil.CONN_LISTEN or is_open_udp:
                        listeners.add((" ".join(process.cmdline())[:80], process.pid, *link.laddr))
        return driver.poll() is not None

    until(watch, "the run", seconds=900)
    assert driver.returncode == 0
    assert len({pid for name, pid, *_ in listeners if "RayTrainWorker" in name}) == 2
    assert [one for one in listeners if not is_loopback(one[2])] == []


def test_it_starts_under_a_long_tmpdir_and_sigterm_stops_it_as_ctrl_c_does(tmp_path):
    command = [sys.executable, "-m", "olora_ray.tune", "--preset", "demo", "--order", "5"]
    command += ["--results", tmp_path]
    # As under Slurm, the temporary folder's path leaves no room for the names of Ray's sockets.
    (long := tmp_path.with_name("a-job-with-a-long-name" * 3)).mkdir(exist_ok=True)
    environment = {k: v for k, v in os.environ.items() if k != "RAY_TMPDIR"} | {"TMPDIR": str(long)}
    driver = psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)
    until(lambda: any(tmp_path.glob("stages/*/record.json")), "a stage")
    started = driver.children(recursive=True)
    driver.terminate()
    assert "The same command goes on from here." in driver.communicate(timeout=120)[1]
    assert driver.returncode == 130
    assert_all_end(started)


REFUSED_LATE = """
import psutil, pytest
from benchmarks.local_cluster import until
from olora_ray import api

def family():
    return psutil.Process().children(recursive=True)

with api.cluster():
    with pytest.raises(api.InputError, match="nowhere"):
        api.train(preset="demo", tasks="CB", settings={"target_modules": ["nowhere"]})
    until(lambda: "raylet" in [process.name() for process in family()], "Ray, which began early")
    print(*(process.pid for process in family()))
"""


def test_it_starts_while_the_input_is_checked_and_ends_with_a_refusal(tmp_path):
    environment = os.environ | {"RAY_ADDRESS": "local", "OLORA_RAY_RESULTS": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", REFUSED_LATE], env=environment)
    started = set(map(int, printed.splitlines()[-1].split()))
    assert len(started) >= 3
    assert_all_end([process for process in psutil.process_iter() if process.pid in started])


def test_it_refuses_a_stranger_and_ends_when_its_driver_is_killed():
    script = """
import sys, ray
from contextlib import ExitStack
from olora_ray.execution.ray.private import PrivateRay
PrivateRay(cleanup := ExitStack()).join()
print(ray.get_runtime_context().gcs_address, flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    driver = psutil.Popen([sys.executable, "-c", script], **pipes)
    address = driver.stdout.readline().strip()
    started = driver.children(recursive=True)
    stranger = subprocess.run(
        [sys.executable, "-c", f"import ray; ray.init({address!r})"],
        env=os.environ | {"RAY_AUTH_TOKEN": "0" * 64, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"},
        capture_output=True,
        text=True,
        check=False,
    )
    driver.kill()
    driver.communicate()
    assert "AuthenticationError" in stranger.stderr
    assert len(started) >= 3
    assert_all_end(started)
