import grpc
import pytest

from agent_reach import Reach, Unavailable
from agent_reach.v1.dispatch_service_pb2 import DispatchResponse
from tests.certificates import self_signed
from tests.sdk_python.scripted_server import ScriptedServer


def test_both_ends_of_a_tls_connection_are_checked(tmp_path):
    (ca, server_key), (cert, key) = self_signed(tmp_path), self_signed(tmp_path, "client")
    pair = (server_key.read_bytes(), ca.read_bytes())
    with ScriptedServer(grpc.ssl_server_credentials([pair], cert.read_bytes(), require_client_auth=True)) as server:
        server.script = [DispatchResponse(dispatch_id="d")]
        identity = {"cert_file": cert, "key_file": key}
        for options in ({}, {"ca_file": ca}, identity):
            with pytest.raises(Unavailable):
                Reach(server.address, "key", **options).dispatch("hi")
        assert not server.requests
        assert Reach(f"grpcs://{server.address}", "key", ca_file=ca, **identity).dispatch("hi").dispatch_id == "d"
