"""`python -m tests.store.test_backup` writes the sample for a new format. Released samples never change."""

import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

import reach_server
from agent_reach.plain import from_plain
from agent_reach.v1.call_service_pb2 import ListCallsRequest, ListPausesRequest, PauseRequest
from agent_reach.v1.catalog_service_pb2 import SetOverlayRequest
from agent_reach.v1.configuration_service_pb2 import ApplyConfigurationRequest
from agent_reach.v1.key_service_pb2 import CreateKeyRequest, ListKeysRequest
from agent_reach.v1.learning_service_pb2 import ListLearningRequest
from reach_server.cli.main import reach as cli
from reach_server.store.format import FORMAT

SAMPLES = Path(__file__).parent / "formats"


def run(*args):
    return CliRunner().invoke(cli, list(map(str, args)), catch_exceptions=False)


def write_sample(folder, file):
    with reach_server.embedded(folder) as reach:

        @reach.tool(security_level="write", dedupe_on=["order_id"])
        def refund(order_id: str) -> dict:
            """为订单提交退款。"""
            if order_id == "lost":
                raise ConnectionError
            return {"refund": 9007199254740993}

        reach.start()
        for description in ("Track a parcel.", "Say where a parcel is."):
            reach.register([{"name": "track", "description": description, "security_level": "readonly"}])
        reach.rpc(from_plain(SetOverlayRequest, {"name": "track", "fields": {"aliases": ["包裹到哪了"]}}))
        reach.rpc(from_plain(CreateKeyRequest, {"key": {"principal": "bot", "grants": [{"role": "agent"}]}}))
        configuration = {"policy": {"blocked_users": ["mallory"]}, "overlays": {"track": {"aliases": ["包裹到哪了"]}}}
        reach.rpc(from_plain(ApplyConfigurationRequest, {"configuration": configuration}))
        reach.feedback(reach.dispatch("has the courier left yet", user="alice").dispatch_id, tool="track")
        for order in ("paid", "lost"):
            reach.execute("refund", {"order_id": order}, idempotency_key=order)
        assert reach.execute("track", "{").status == "invalid_arguments"
        reach.rpc(PauseRequest(tool="refund"))
        reach.report()
        assert run("backup", file, "--data-dir", folder).exit_code == 0


def check_sample(folder, file):
    assert run("restore", file, "--data-dir", folder).exit_code == 0
    with reach_server.embedded(folder) as reach:
        assert len(reach.get_tool("track").versions) == 2
        assert reach.dispatch("包裹到哪了").selected_tool == "track"
        assert "bot" in [key.principal for key in reach.rpc(ListKeysRequest()).keys]
        assert reach.execute("track", user="mallory").reason == "blocked_user"
        assert reach.rpc(ListPausesRequest()).pauses.tools == ["refund"]
        assert "track" in str(reach.rpc(ListLearningRequest()))
        assert len(reach.rpc(ListCallsRequest(tool="refund")).calls) == 2
        paid, lost = (reach.execute("refund", {"order_id": key}, idempotency_key=key) for key in ("paid", "lost"))
        assert (paid.result, lost.status) == ({"refund": 9007199254740993}, "outcome_unknown")


def test_a_backup_of_a_running_server_restores_whole_and_overwrites_nothing(tmp_path):
    write_sample(tmp_path / "old", file := tmp_path / "backup")
    check_sample(tmp_path / "new", file)
    assert "already holds data" in run("restore", file, "--data-dir", tmp_path / "new").stderr
    assert "File exists" in run("backup", file, "--data-dir", tmp_path / "new").stderr
    file.write_bytes(file.read_bytes()[:-100])
    assert "not a whole file" in run("restore", file, "--data-dir", tmp_path / "other").stderr


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_data_stored_in_each_format_opens_whole(tmp_path, version):
    check_sample(tmp_path, SAMPLES / f"{version}.backup")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_sample(scratch, SAMPLES / f"{FORMAT}.backup")
