"""The actions that a request can ask for and a tool can perform, in English and Chinese."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import Stemmer

from reach_server.dispatch.phrases import HAN

# Action: English verbs (a hyphen joins a phrase) | English nouns for it | Chinese.
_TABLE = """
refund: refund reimburse | refund reimbursement money-back | 退款 退钱 退费 退给 退还 返款
return: return send-back ship-back | return | 退货 退回去 寄回
exchange: exchange swap replace | exchange replacement | 换货 更换 调换 兑换 换
pay: pay transfer wire remit charge settle | payment transfer transaction | 支付 付款 转账 汇款 打款 缴费 缴纳 付 转
deposit: deposit top-up recharge | deposit top-up | 充值 存入 充
withdraw: withdraw cash-out | withdrawal | 提现 取款
unsubscribe: unsubscribe opt-out unfollow | | 退订 取消订阅 取消关注 取关
subscribe: subscribe follow sign-up enroll join | | 订阅 关注 报名 开通
renew: renew extend | renewal extension | 续费 续订 续期 延长
cancel: cancel revoke void abort terminate end rescind call-off | cancellation | 取消 撤销 撤回 作废 撤单 终止 退票
delete: delete remove erase clear wipe purge drop discard destroy empty get-rid-of | deletion removal | \
删除 移除 清空 清除 清理 去掉 注销 删
buy: buy purchase order | purchase order | 购买 下单 订购 采购 买
book: book reserve schedule arrange rent hire | booking reservation appointment | 预订 预定 预约 安排 租用 订 约
create: create make generate submit file register raise issue open place apply request initiate process set-up log \
put-in post write | | 创建 新建 生成 提交 登记 注册 申请 发起 办理 开具 建立 录入 建 开 提
draft: draft | | 起草
add: add save insert append attach put store upload import | | 添加 新增 加入 保存 收藏 上传 导入 加
change: change update edit modify set adjust rename move correct reschedule postpone switch increase decrease lower \
reduce mark configure amend turn-up turn-down upgrade downgrade | change update | \
修改 更改 更新 变更 编辑 设置 设定 调整 改期 改签 改约 推迟 重命名 标记 升级 降级 换成 改 设 调
send: send email mail forward share notify message text resend reply invite | | \
发送 转发 分享 通知 回复 邀请 重发 补发 发 寄
remind: remind | | 提醒
publish: publish deploy release tweet | | 发布 部署 上线 上架
start: start enable activate resume launch turn-on switch-on | | 启动 启用 开启 打开 激活 恢复
stop: stop pause disable deactivate suspend turn-off switch-off shut-down mute | | 停止 暂停 停用 禁用 关掉 下架 关
close: close resolve archive | | 关闭 归档 结单
play: play stream | playback | 播放 放
skip: skip jump | | 跳过 切歌
restart: restart reboot | restart reboot | 重启
reset: reset | reset | 重置
approve: approve accept confirm | approval | 批准 同意 审批通过 确认
reject: reject decline deny | | 拒绝 驳回
assign: assign reassign grant escalate | | 分配 指派 转交 授权 授予
block: block lock freeze ban | | 冻结 锁定 封禁 拉黑 挂失 屏蔽
unblock: unblock unlock unfreeze | | 解冻 解锁 解封
complain: complain | complaint | 投诉
"""
# What else a request may mean by an action, if no tool performs the action itself.
NEAR = {
    "cancel": ("unsubscribe", "delete"),
    "unsubscribe": ("cancel",),
    "delete": ("cancel", "unsubscribe"),
    "buy": ("book",),
    "book": ("buy", "create"),
    "create": ("add", "book", "buy", "send", "publish", "draft"),
    "draft": ("create",),
    "add": ("create",),
    "change": ("create", "add", "skip"),
    "exchange": ("change",),
    "send": ("pay", "remind"),
    "play": ("start",),
    "start": ("play", "create", "change"),
    "stop": ("close", "unsubscribe", "change"),
    "close": ("stop",),
    "reset": ("change",),
}
# These say what is done without an object: "refund my headphones". The rest need one: "cancel" what?
SELF_CONTAINED = frozenset({"refund", "return", "pay", "deposit", "withdraw", "complain", "play"})
ACQUIRING = frozenset({"book", "buy"})


def _column(index: int) -> dict[str, str]:
    rows = (line.split(": ") for line in _TABLE.strip().splitlines())
    return {word.replace("-", " "): action for action, words in rows for word in words.split("|")[index].split()}


VERBS, NOUNS, CHINESE = map(_column, range(3))


def any_of(words: Iterable[str]) -> str:
    """A pattern in which the longest word wins."""
    return "|".join(sorted(words, key=len, reverse=True))


# Words that merely contain a verb's character come first in the pattern, so that they use it up.
_NOT_VERBS = (
    "订单 发票 发货 发现 发生 发展 发烧 开发(?!票) 出发 批发 头发 沙发 开始 开会 开心 公开 离开 展开 买家 加班 "
    "加急 参加 更加 关于 相关 有关 关系 关键 建议 提供 提示 提问 提高 提前 调查 调研 空调 设计 设备 假设 大约 "
    "合约 约会 放心 放假 开放 换算 转换 转人工 转接 充电 补充 改善 改进 应付"
)
CHINESE_VERB = re.compile(f"{any_of(_NOT_VERBS.split())}|({any_of(CHINESE)})")

_FUNCTION_WORDS = (
    "a an the my our your his her their this that these those it its them me us i we you to of for in on at by with "
    "from and or as is are be all any some one please now new current user users specified given specific 一个 一下 "
    "这个 那个 我的 用户 指定 帮我"
)
_EMPTY = frozenset(_FUNCTION_WORDS.split())
_WORD = re.compile(f"[a-z]+|(?=([{HAN}]{{2}}))")
_MONEY = re.compile(r"[$€£¥]\s?\d|\b(?:dollars?|cents|bucks|euros?|pounds|usd|rmb|yuan)\b|\d\s?[元块]")
# Without a cache, it may be used from any thread.
stem = Stemmer.Stemmer("english", 0).stemWord

# Everyday objects that go by several names, so that 取消订单 agrees with order_cancel.
_SAME_THING = """
order 订单, membership subscription 会员 订阅, address 地址, invoice 发票, email mail 邮件, message sms 消息 短信,
meeting 会议, ticket 工单, account 账号 账户, password 密码, file document 文件 文档, server 服务, task todo 任务,
comment 评论, coupon voucher 优惠, booking reservation 预订 预约, card 卡片, product goods 商品 产品,
track song 歌曲, cab taxi ride 打车, movie film 电影, hotel 酒店, flight 航班 机票, alarm 闹钟, reminder 提醒
"""
_FIRST_NAME = {stem(name): stem(names[0]) for names in map(str.split, _SAME_THING.split(",")) for name in names}


def things(text: str) -> frozenset[str]:
    """What a text is about: English stems and pairs of Chinese characters."""
    text = text.lower()
    words = {match[1] or match[0] for match in _WORD.finditer(text)} - _EMPTY
    stems = map(stem, words | {"money", "payment"} if _MONEY.search(text) else words)
    return frozenset(_FIRST_NAME.get(word, word) for word in stems)


def opening_stems(text: str) -> str:
    """An English text's first words, such that one phrase starts with another if the strings do."""
    return "".join(f" {stem(word)} " for word in re.findall(r"\w+", text[:60].lower())[:5])


@dataclass(frozen=True, slots=True)
class Wish:
    """One thing that the user tells the agent to do."""

    action: str
    """Empty if the verb is not in the table."""
    about: frozenset[str]
    """The clause's other words."""
    thing: frozenset[str] = frozenset()
    """The kind of thing to act on, if it says: "my order", but not "it" or "SO-100"."""
    unchosen: bool = False
    """It is for "a hotel", which may still have to be found."""
    tentative: bool = False
    """It may be a question, as "can I move it to Saturday?" is, or it hangs on a condition."""
    text: str = ""
    """If there is no `action`: the words from the verb on, English ones as `opening_stems`."""


@dataclass(slots=True)
class Intent:
    wishes: list[Wish] = field(default_factory=list)
    refused: set[str] = field(default_factory=set)
    """Actions that the user said not to take."""
    asks: bool = False
    """Some part of the request is a question or a lookup."""
    searches: bool = False
    """An earlier clause looks for something, so the user has not yet seen what a later one would act on."""
    earlier: str = ""
    """The last turns, which say what "it" is."""

    @property
    def only_asks(self) -> bool:
        return self.asks and all(wish.tentative for wish in self.wishes)

    def add(self, wish: Wish) -> None:
        spends = wish.action in ACQUIRING or wish.action == "pay"
        self.wishes.append(replace(wish, tentative=True) if self.searches and spends else wish)

    def doubt(self, start: int) -> None:
        self.wishes[start:] = [replace(wish, tentative=True) for wish in self.wishes[start:]]
