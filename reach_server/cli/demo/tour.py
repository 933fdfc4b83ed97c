"""The demo's story. It plays the model's part from a script; every answer printed is the server's own."""

import json
from typing import Any

import click

from agent_reach import Dispatch, Execution, Reach, User
from reach_server.cli.demo.shop import LIN, SAM, Shop


def tour(reach: Reach, shop: Shop) -> None:
    def say(user: User, text: str) -> Dispatch:
        found = reach.dispatch(text, user=user, top_k=3)
        offers = [f"{c.name} {c.score:.2f}{' (would be held)' * c.needs_confirmation}" for c in found.candidates]
        click.echo(f"\n  {user.id}: {click.style(text, bold=True)}")
        click.echo(f"    dispatch  {', '.join(offers) or 'no tool fits'}")
        return found

    def call(user: User, found: Dispatch, name: str, arguments: dict[str, Any], **options: Any) -> Execution:
        done = reach.execute(name, arguments, user=user, dispatch_id=found.dispatch_id, **options)
        status = click.style(done.status + " (replayed)" * done.replayed, fg="green" if done.ok else "yellow")
        if question := done.confirmation:
            detail = f"({', '.join(question.reasons)}) {question.prompt}"
        else:
            detail = _json(done.result) if done.ok else done.message
        click.echo(f"    execute   {name} {_json(arguments)}")
        click.echo(f"              {status} {' '.join(detail.split())}")
        return done

    def ask(user: User, text: str, order_id: str) -> None:
        if (found := say(user, text)).candidates:
            call(user, found, found.candidates[0].name, {"order_id": order_id})

    _heading(f"Dispatch finds the tool among {len(reach.list_tools())}, in either language, or says that none fits")
    ask(LIN, "我的订单 SO-100 什么时候发货", "SO-100")
    ask(LIN, "快递现在到哪了", "SO-100")
    ask(SAM, "Where is my package right now?", "SO-200")
    say(SAM, "Who won the football last night?")

    _heading("A question about refunds does not become a refund, even if the model tries one")
    found = say(SAM, "What is the refund policy?")
    call(SAM, found, "refund_policy", {})
    held = call(SAM, found, "refund_submit", {"order_id": "SO-200", "amount": 459, "reason": "asked about it"})
    if held.confirmation_id:
        reach.confirm(held.confirmation_id, user=SAM, decline=True)
        _note("sam says no")

    _heading("A customer reaches only their own orders")
    ask(SAM, "What is the status of order SO-100?", "SO-100")

    _heading("A refund is paid once, however often it is sent")
    found = say(LIN, "我不想要了要退款")
    refund = {"order_id": "SO-100", "amount": 299, "reason": "不想要了"}
    call(LIN, found, "refund_submit", {"order_id": "SO-100", "reason": "不想要了"})
    _note("the model follows the hint")
    paid = call(LIN, found, "refund_submit", refund)
    _note("the reply is lost, and the request is sent again under its key")
    call(LIN, found, "refund_submit", refund, idempotency_key=paid.idempotency_key)
    _note("the model asks again, in other words")
    call(LIN, found, "refund_submit", {**refund, "reason": "买错了"})
    _note(f"refunds in the shop's ledger: {len(shop.refunds)}")

    _heading("A sensitive tool runs only after the user's yes")
    found = say(SAM, "Please cancel my order SO-200")
    if confirmation_id := call(SAM, found, "order_cancel", {"order_id": "SO-200"}).confirmation_id:
        reach.confirm(confirmation_id, user=SAM)
        _note("sam says yes")
        call(SAM, found, "order_cancel", {"order_id": "SO-200"}, confirmation_id=confirmation_id)

    _heading("Report")
    report = reach.report()
    click.echo(
        f"\n  success rate {report.success_rate:.0%}, mean decision {report.mean_decision_ms:.0f} ms, "
        f"coverage {report.coverage:.0%}, rejections {report.rejections}"
    )


def _heading(text: str) -> None:
    click.secho(f"\n{text}", fg="cyan", bold=True)


def _note(text: str) -> None:
    click.secho(f"    ({text})", dim=True)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
