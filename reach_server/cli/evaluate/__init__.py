"""`reach eval`."""

from pathlib import Path

import click

from reach_server.cli.evaluate.figures import figures
from reach_server.cli.evaluate.suite import read_suite
from reach_server.cli.evaluate.summary import print_summary
from reach_server.cli.evaluate.trial import run_trial, trial_settings
from reach_server.cli.output import json_option, print_json

_FILE = click.Path(path_type=Path)


@click.command("eval")
@click.option("--tools", type=_FILE, required=True, help="Tool definitions, in any form that `import tools` reads.")
@click.option("--queries", type=_FILE, required=True, help='Rows of {"query": text, "expected": [tool names]}.')
@click.option("--history", type=_FILE, help="Past traffic in the same form, taught through Feedback first.")
@click.option("--effects", type=_FILE, help="Tool names to `read` or `write`, used as their declared levels.")
@click.option("--config", type=_FILE, help="A reach.yaml. Only its encoder, model and reach_policy are used.")
@click.option("--top-k", type=click.IntRange(1, 100), help="Overrides the policy's.")
@click.option("--min-score", type=click.FloatRange(0, 1), help="Overrides the policy's.")
@click.option("--misses", type=click.IntRange(0), default=10, show_default=True, help="How many misses to list.")
@json_option
def command(
    tools: Path,
    queries: Path,
    history: Path | None,
    effects: Path | None,
    config: Path | None,
    top_k: int | None,
    min_score: float | None,
    misses: int,
    as_json: bool,
) -> None:
    """Measure Dispatch on labelled requests, in a throwaway server.

    An empty `expected` means that no tool fits. Use it on your own traffic to choose top_k and min_score.
    """
    settings = trial_settings(config, top_k, min_score)
    suite = read_suite(tools, queries, history, effects)
    for name, reason in suite.skipped:
        click.echo(f"Skipped {name!r}: {reason}", err=True)
    found = figures(suite, run_trial(suite, settings), misses)
    (print_json if as_json else print_summary)(found)
