import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from agent_reach import Reach, Unavailable
from agent_reach.v1 import catalog_service_pb2, catalog_service_pb2_grpc
from tests.certificates import self_signed


def test_health_and_reflection_answer_without_a_key(server):
    with grpc.insecure_channel(server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        question = reflection_pb2.ServerReflectionRequest(list_services="")
        answer = next(reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(iter([question])))
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    assert {"agent_reach.v1.GatewayService", "agent_reach.v1.HostService"} < {
        service.name for service in answer.list_services_response.service
    }


def test_an_error_carries_its_reason(server):
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as error:
        catalog_service_pb2_grpc.CatalogServiceStub(channel).ListTools(catalog_service_pb2.ListToolsRequest())
    status = status_pb2.Status.FromString(dict(error.value.trailing_metadata())["grpc-status-details-bin"])
    info = error_details_pb2.ErrorInfo.FromString(status.details[0].value)
    assert (error.value.code(), info.domain, info.reason) == (
        grpc.StatusCode.UNAUTHENTICATED,
        "agent-reach",
        "KEY_INVALID",
    )


def test_tls_can_require_a_client_certificate(serve, tmp_path):
    (cert, key), (client_cert, client_key) = self_signed(tmp_path), self_signed(tmp_path, "client")
    with serve({"tls": {"cert_file": cert, "key_file": key, "client_ca_file": client_cert}}) as server:
        reach = server.client(ca_file=cert, cert_file=client_cert, key_file=client_key)
        reach.tool(lambda: "pong", name="ping", security_level="readonly")
        reach.start()
        assert reach.execute("ping").result == "pong"
        for options in ({}, {"ca_file": cert}):
            with (
                Reach(server.address, server.admin_key, timeout=0.5, **options) as stranger,
                pytest.raises(Unavailable),
            ):
                stranger.list_tools()
