"""`reach export`."""

from pathlib import Path

import click

from agent_reach.v1.configuration_service_pb2 import ExportConfigurationRequest
from reach_server.cli import configuration_files
from reach_server.cli.client import rpc
from reach_server.cli.output import json_option, print_json


@click.command()
@click.argument("path", type=click.Path(path_type=Path), required=False)
@json_option
def command(path: Path | None, as_json: bool) -> None:
    """Write upstreams, overlays and policy to PATH, without secrets.

    PATH is a folder, or one file if it ends in .yaml or .json. Without it, they are printed.
    """
    configuration = rpc(ExportConfigurationRequest()).configuration
    document = configuration_files.to_document(configuration)
    if path:
        configuration_files.write(configuration, path)
    if as_json:
        print_json(document)
    elif path:
        upstreams, overlays = len(document["upstreams"]), len(document["overlays"])
        click.echo(f"Wrote {upstreams} upstreams, {overlays} overlays and the policy to {path}.")
    else:
        click.echo(configuration_files.to_yaml(document), nl=False)
