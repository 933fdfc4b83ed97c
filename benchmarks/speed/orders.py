"""The service behind both gateways: `python -m benchmarks.speed.orders PORT` over HTTP, or hosted with no port."""

import sys
from typing import Any

from aiohttp import web

from agent_reach import Reach

_ID = {"name": "order_id", "in": "path", "required": True, "schema": {"type": "string"}}
_REPLY = {"200": {"description": "The order"}}
DOCUMENT = {
    "openapi": "3.0.3",
    "info": {"title": "Orders", "version": "1"},
    "paths": {
        "/orders/{order_id}": {
            "get": {"operationId": "get_order", "summary": "Get an order", "parameters": [_ID], "responses": _REPLY},
            "post": {"operationId": "pay_order", "summary": "Pay an order", "parameters": [_ID], "responses": _REPLY},
        }
    },
}


async def hosted_order(order_id: str) -> dict[str, Any]:
    """Get an order."""
    return {"id": order_id, "status": "shipped", "total": 129.5, "items": [{"sku": "A-1", "count": 2}]}


async def _answer(request: web.Request) -> web.Response:
    return web.json_response(await hosted_order(request.match_info["order_id"]))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        app = web.Application()
        app.router.add_route("*", "/orders/{order_id}", _answer)
        web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None)
    else:
        reach = Reach()
        reach.tool(hosted_order, security_level="readonly")
        reach.serve()
