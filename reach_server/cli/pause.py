"""`reach pause`."""

import click

from agent_reach.v1 import call_service_pb2 as pb
from reach_server.cli.client import rpc
from reach_server.cli.output import json_option, print_json


@click.command("pause")
@click.argument("tool", default="")
@click.option("--resume", is_flag=True, help="Lift the pause.")
@click.option("--status", is_flag=True, help="Change nothing; say what is paused.")
@json_option
def command(tool: str, resume: bool, status: bool, as_json: bool) -> None:
    """Stop all writes, or TOOL, on every replica at once. Calls in flight finish."""
    pauses = rpc(pb.ListPausesRequest() if status else pb.PauseRequest(tool=tool, resume=resume)).pauses
    if as_json:
        print_json(pauses)
    elif paused := ["all writes"] * pauses.writes + list(pauses.tools):
        click.echo(f"Paused: {', '.join(paused)}. `reach pause [TOOL] --resume` lifts a pause.")
    else:
        click.echo("Nothing is paused.")
