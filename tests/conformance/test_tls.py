"""TLS, as the REACH_ variables set it up."""

import grpc
import pytest
import trustme

from tests.conformance.scripted import ScriptedServer


@pytest.fixture
def files(tmp_path):
    authority = trustme.CA()
    client = authority.issue_cert("client.invalid")
    pems = {"ca_file": authority.cert_pem, "cert_file": client.cert_chain_pems[0], "key_file": client.private_key_pem}
    for name, pem in pems.items():
        pem.write_to_path(tmp_path / name)
    return authority, {name: tmp_path / name for name in pems}


def secure_server(authority, name):
    certificate = authority.issue_cert(name)
    pair = (certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes())
    return ScriptedServer(grpc.ssl_server_credentials([pair], authority.cert_pem.bytes(), require_client_auth=True))


def test_clients_and_hosts_use_a_private_authority_and_a_client_certificate(start, files):
    authority, variables = files
    with secure_server(authority, "127.0.0.1") as server:
        start("client", **server.variables, **variables).tell({"op": "execute", "tool": "pay"})
        start("host", "t", address=f"grpcs://{server.address}", api_key=" secret\n", **variables)
        assert server.execute().request.tool == "pay"
        assert server.stream().metadata["authorization"] == "Bearer secret"


@pytest.mark.parametrize("fault", ["another name", "another authority", "no TLS"])
def test_nothing_is_sent_to_a_server_that_cannot_prove_itself(start, files, fault):
    authority, variables = files
    server = {
        "another name": lambda: secure_server(authority, "other.invalid"),
        "another authority": lambda: secure_server(trustme.CA(), "127.0.0.1"),
        "no TLS": ScriptedServer,
    }[fault]()
    with server:
        done = start("client", **server.variables, **variables).ask("execute", tool="pay", timeout_ms=1000)
    assert (done["status"], done["reason"]) == ("unavailable", "server_unreachable")
