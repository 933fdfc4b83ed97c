"""A small after-sales shop, described in Chinese."""

import json

ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}


def tool(name, description, level="readonly", **fields):
    return {"name": name, "description": description, "parameters": ORDER, "security_level": level, **fields}


SHOP = [
    tool("order_query", "查询订单的状态、金额和发货时间", domain="orders"),
    tool("order_track", "查询快递物流轨迹", domain="orders"),
    tool("order_cancel", "取消未发货的订单", "write", domain="orders"),
    tool("refund_submit", "提交退款申请", "write", domain="money"),
    tool("refund_policy", "查询退款、退货和取消订单的规则", domain="money"),
    tool("coupon_list", "列出用户可用的优惠券", domain="money"),
    tool("membership_end", "终止付费服务", "write", domain="members", aliases=["退订"]),
    tool("weather_forecast", "查询城市的天气预报", domain="other"),
]


def names(found):
    return [candidate.name for candidate in found.candidates]


def candidate(found, name):
    return next(candidate for candidate in found.candidates if candidate.name == name)


def turn(said, called=None, result="{}", answer="好的。"):
    call = {"id": "call_1", "type": "function", "function": {"name": called, "arguments": json.dumps({})}}
    steps = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": result},
    ]
    return [{"role": "user", "content": said}, *(steps if called else []), {"role": "assistant", "content": answer}]
