"""`reach diff`."""

from pathlib import Path

import click

from agent_reach.v1.configuration_service_pb2 import ApplyConfigurationRequest, ApplyConfigurationResponse
from reach_server.cli import configuration_files
from reach_server.cli.client import rpc
from reach_server.cli.output import brief, json_option, print_json, safe


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--exit-code", is_flag=True, help="Exit with 2 if anything differs.")
@json_option
def command(path: Path, exit_code: bool, as_json: bool) -> None:
    """Check the files at PATH, and show what `reach apply` would change."""
    response = rpc(ApplyConfigurationRequest(configuration=configuration_files.read(path), dry_run=True))
    print_differences(response, as_json)
    if exit_code and response.differences:
        raise click.exceptions.Exit(2)


def print_differences(response: ApplyConfigurationResponse, as_json: bool) -> None:
    if as_json:
        print_json(response)
        return
    for change in response.differences:
        mark = "~" if change.path else "+" if change.after_json else "-"
        line = " ".join(filter(None, [mark, change.part, change.name, change.path]))
        if change.path:
            line += ": " + " -> ".join(brief(text or "unset", 300) for text in (change.before_json, change.after_json))
        elif change.part != "tool":
            line += ": " + brief(change.after_json or change.before_json, 300)
        click.echo(safe(line))
    if not response.differences:
        click.echo("No differences.")
    for warning in response.warnings:
        click.echo(safe(f"Warning: {warning}"), err=True)
