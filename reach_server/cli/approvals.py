"""`reach approvals`."""

import click

from agent_reach.plain import enum_name
from agent_reach.v1 import confirmation_service_pb2 as pb
from agent_reach.v1.confirmation_pb2 import Approver, ConfirmationState
from reach_server.cli.client import pages, rpc
from reach_server.cli.output import ago, json_option, print_fields, print_json, print_table, safe
from reach_server.cli.verbs import Verbs


@click.group("approvals", cls=Verbs)
def command() -> None:
    """Answer calls that wait for confirmation."""


@command.command("list")
@json_option
def list_waiting(as_json: bool) -> None:
    """List waiting calls, with their exact arguments."""
    waiting = [one for page in pages(pb.ListConfirmationsRequest()) for one in page.confirmations]
    if as_json:
        print_json({"confirmations": waiting})
    elif waiting:
        print_table(
            ("ID", "TOOL", "USER", "WAITS FOR", "WHY", "EXPIRES", "ARGUMENTS"),
            [
                (
                    c.id,
                    c.tool,
                    c.user_id,
                    enum_name(Approver, c.approver),
                    ",".join(c.reasons),
                    ago(c.expire_time),
                    c.arguments_json,
                )
                for c in waiting
            ],
        )
    else:
        click.echo("Nothing is waiting.")


@command.command()
@click.argument("confirmation_id")
@json_option
def show(confirmation_id: str, as_json: bool) -> None:
    """Show one confirmation."""
    found = rpc(pb.GetConfirmationRequest(confirmation_id=confirmation_id)).confirmation
    (print_json if as_json else print_fields)(found)


def _answer(verb: str, summary: str) -> None:
    @command.command(verb, help=summary)
    @click.argument("confirmation_id")
    @json_option
    def run(confirmation_id: str, as_json: bool) -> None:
        answered = rpc(pb.ApproveRequest(confirmation_id=confirmation_id, decline=verb == "decline")).confirmation
        if as_json:
            print_json(answered)
        else:
            click.echo(
                safe(f"{enum_name(ConfirmationState, answered.state)}: {answered.tool} {answered.arguments_json}")
            )


_answer("approve", "Let the call run when its caller sends it again.")
_answer("decline", "Refuse the call.")
