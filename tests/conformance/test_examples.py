"""The example and the manual's programs, built outside the checkout against a packed SDK and a replaced module."""

import re
import subprocess
import sys

import pytest

from tests.conformance.languages import ROOT, as_parameter, build_go, build_typescript, run
from tests.conformance.program import BIG, PATIENCE, Program, environment
from tests.support import wait_until

EXAMPLE = ROOT / "examples" / "polyglot"


@pytest.mark.xdist_group("python")
def test_a_python_agent_uses_a_go_tool_and_a_typescript_tool(server, reach, tmp_path):
    shipping = build_go(EXAMPLE / "shipping", tmp_path / "shipping")
    refunds = build_typescript(EXAMPLE / "refunds", tmp_path / "refunds")
    variables = {"address": server.address, "api_key": server.admin_key}
    with Program(shipping, **variables) as go, Program(refunds, **variables) as node:

        def is_hosted(name):
            return reach.execute(name, {"order_id": 0}, confirmation_id=confirmed(name)).status == "tool_error"

        def confirmed(name):
            held = reach.execute(name, {"order_id": 0}).confirmation_id
            return held and reach.approve(held).id

        wait_until(lambda: is_hosted("order_track") and is_hosted("refund_submit"))
        agent = [sys.executable, EXAMPLE / "agent.py"]
        said = subprocess.check_output(agent, env=environment(**variables), text=True, timeout=PATIENCE)
        for service in (go, node):
            service.process.terminate()
            assert service.exit_code() == 0
    assert f"ok: {{'order_id': {BIG}, 'place': '杭州转运中心'}}" in said
    assert f"ok: {{'order_id': {BIG}, 'refunded_cents': 12900, 'to': 'alice', 'reason': 'unwanted'}}" in said


@pytest.mark.parametrize("language", [as_parameter("go"), as_parameter("typescript")])
def test_the_manuals_program_runs(language, build, server):
    folder, _ = build(language)
    source = re.search(r"```(?:go|ts)\n(.*?)```", (ROOT / "docs" / f"{language}-sdk.md").read_text(), re.DOTALL)[1]
    if language == "go":
        (folder / "manual").mkdir()
        (folder / "manual" / "main.go").write_text(source)
        program = ["go", "run", "./manual"]
    else:
        (folder / "manual.ts").write_text(source)
        run(folder, "node_modules/.bin/tsc")
        program = ["node", "dist/manual.js"]
    variables = environment(address=server.address, api_key=server.admin_key)
    said = subprocess.check_output(program, cwd=folder, env=variables, text=True, timeout=PATIENCE)
    assert said == 'ok "on its way to alice"\n'
