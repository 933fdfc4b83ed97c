import json

from agent_reach.v1.catalog_service_pb2 import ListToolsRequest

TOOLS = """
- {name: orders.get, description: Look an order up., security_level: readonly}
- {name: broken, parameters: {properties: {a: {type: strng}}}}
"""


def test_good_tools_are_registered_and_bad_ones_listed(server, reach, tmp_path):
    (file := tmp_path / "tools.yaml").write_text(TOOLS)
    tried = json.loads(server.cli("import", "tools", str(file), "--dry-run", "--json").stdout)
    assert [tool["name"] for tool in tried["tools"]] == ["orders.get"]
    assert "line 3: parameters: properties.a.type" in tried["skipped"][0]["reason"]
    assert not reach.rpc(ListToolsRequest()).tools

    assert "1 created, 1 skipped" in server.cli("import", "tools", str(file)).stdout
    assert "1 unchanged" in server.cli("import", "tools", str(file)).stdout
    assert [tool.definition.name for tool in reach.rpc(ListToolsRequest()).tools] == ["orders.get"]

    file.write_text("- name: not a name")
    refused = server.cli("import", "tools", str(file))
    assert refused.exit_code == 1
    assert "line 1: name" in refused.output
