import os
import signal
import stat
import subprocess
import sys

import pytest
import redis

from tests.processes import Replica
from tests.support import wait_until


def run(*args, **variables):
    command = [sys.executable, "-m", "reach_server.cli", *map(str, args)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=120)


def redis_pid(data):
    with redis.Redis(unix_socket_path=str(data / "redis" / "redis.sock"), retry=None) as client:
        try:
            return client.info()["process_id"]
        except redis.ConnectionError:
            return None


@pytest.fixture
def local(tmp_path_factory):
    with Replica(tmp_path_factory.mktemp("s"), env={"REACH_ADMIN_KEY": ""}) as process:
        process.ready = lambda: (process.folder / "data" / "server.json").exists() and "is ready" in process.output
        process.data = process.folder / "data"
        yield process.wait_ready()


def test_serve_needs_no_configuration_refuses_a_second_server_and_stops_cleanly(local, tmp_path):
    assert local.address in local.output
    assert stat.S_IMODE((local.data / "admin.key").stat().st_mode) == 0o600
    assert (local.data / "admin.key").read_text().strip() not in local.output
    assert "No tools" in run("tools", REACH_DATA_DIR=str(local.data)).stdout

    same_folder = run("serve", "--data-dir", local.data, "--listen", "127.0.0.1:0")
    same_port = run("serve", "--data-dir", tmp_path, "--listen", local.address)
    assert (same_folder.returncode, same_port.returncode) == (1, 1)
    assert same_folder.stderr.startswith("Error: another server is using the data folder")
    assert same_port.stderr.startswith(f"Error: cannot listen on {local.address}: Address already in use")

    assert local.stop(signal.SIGINT) == 0
    assert redis_pid(local.data) is None
    assert "Traceback" not in local.output


def test_the_embedded_redis_is_restarted_and_does_not_outlive_a_killed_server(local):
    first = redis_pid(local.data)
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: "Redis is back" in local.output)
    assert redis_pid(local.data) != first
    assert "admin" in run("keys", REACH_DATA_DIR=str(local.data)).stdout
    local.stop(signal.SIGKILL)
    wait_until(lambda: redis_pid(local.data) is None)


def test_a_redis_left_without_its_supervisor_does_not_block_the_next_start(local):
    orphan = redis_pid(local.data)
    supervisor = subprocess.run(["ps", "-o", "ppid=", "-p", str(orphan)], capture_output=True, text=True).stdout
    os.kill(int(supervisor), signal.SIGKILL)
    local.stop(signal.SIGKILL)
    (local.data / "server.json").unlink()
    local.start()
    local.wait_ready()
    assert redis_pid(local.data) not in (orphan, None)


def test_help_loads_no_server_module():
    code = "import sys, reach_server.cli.main as m; m.reach(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {name for name in loaded if name.startswith(("reach_server.", "grpc", "numpy"))} == {
        "reach_server.cli",
        "reach_server.cli.main",
    }
