"""What a Chinese sentence tells the agent to do. A verb counts only where a command puts it."""

import re

from reach_server.dispatch.guard.actions import CHINESE, CHINESE_VERB, SELF_CONTAINED, Intent, Wish, things
from reach_server.dispatch.phrases import HAN

# The traditional forms of the characters that the guard reads.
_SIMPLIFIED = str.maketrans(
    "幫請給單訂貨錢費換轉賬帳匯繳現閱關註續銷廢終刪購買採預約創記冊發辦開錄傳導變編輯設調簽遲標級復覆補佈線啟動暫閉歸檔確認"
    "絕駁權凍結鎖掛訴麼嗎為幾會詢問諮紹別沒無經剛說規則進狀態時間後過敗這個張煩將讓還話麽樣裡員號碼",
    "帮请给单订货钱费换转账账汇缴现阅关注续销废终删购买采预约创记册发办开录传导变编辑设调签迟标级复复补布线启动暂闭归档确认"
    "绝驳权冻结锁挂诉么吗为几会询问咨绍别没无经刚说规则进状态时间后过败这个张烦将让还话么样里员号码",
)
_CLAUSES = re.compile(
    rf"[,;:、~]|(?<=[{HAN}])\s+(?=[{HAN}])|然后|并且|顺便|另外|但是|所以|同时|接着|并(?![不没])|(?<=了)(?=我?[要想]|帮|请|给我)"
)
_FILLER = re.compile(r"(?:你好|您好|好的|那么|那就|那|就|再|先|还是|现在|马上|立即|立刻|赶紧|尽快|快点|直接|也|\s)*")
_MARKER = re.compile(
    r"帮我们?|帮忙|麻烦你?|替我|给我|为我|(?<![申邀])请(?![问假求])|我要求?|我?想要?|我?需要|我决定|^要|^我(?=申请)"
)
_POLITE = re.compile(
    r"(?:能不能|可不可以|可以|能否|能|可否)(?:请你?|麻烦你?)?(?=帮|给我|替我|为我)|[,\s]?(?:好|行|可以)吗\W*$"
)
_QUESTION = re.compile(
    r"怎么|怎样|咋|如何|什么|啥|哪|多久|多少|多长|几[天时点个号次]|为何|是否|能否|可否|(.)[不没]\1|可不可以|谁|"
    r"(?:没有?|不|么)\W*$"
)
_MAY_I = re.compile(r"\s*(?:请问)?我?(?:能不能|可不可以|能否|可否|可以|能)")
_ASKING_END = re.compile(r"[吗呢?]\W*$")
_LOOKUP = re.compile(r"查|看|了解|知道|问|咨询|告诉|介绍|解释|说明|讲讲|说说|列出|显示|确认一?下|(找|搜|推荐)")
_REFUSAL = re.compile(
    r"(?<![特分区个级类识性])别|不要(?!了)|不用|不想(?!要了)|不需要|不必|不打算|不是|无需|暂不|先不|不(?=[退取删改付买发])|勿"
)
_RETRACTION = re.compile(
    r"(?:算了|不对|不用了|先别|先不要|先不用|等等|等一下|开玩笑的?|[该要]?(?:怎么|如何)(?:操作|弄|办理?|做|申请))[吧啊呢]?\W*$"
)
_CONDITION = re.compile(
    r"(?:如果|假如|要是|万一)(?!可以|方便)|(?<!可以)(?<!方便)的话|"
    r"(?:^|[,\s先])等(?![了这那不好半得级]).{1,20}?[再后就]|了再|(?<![然最])后,?再"
)
_HESITATION = re.compile(
    r"没想好|没决定|还在犹豫|(?:手续费|违约金|扣钱|扣费|收费)[吗么]|(?:有没有|要不要|会不会)[扣收]?(?:手续费|违约金|钱|费)"
)
_NOT_NOW = re.compile(
    r"已经|刚才?|之前|昨天|上次|曾经|考虑|可能|也许|以后|没|[他她]们?[说要想]|说|翻译|商家|卖家|被|你们$|谢[你您]们?$"
)
_HOW_IT_WORKS = "政策|规定|流程|条件|方法|期限|时效|手续费|须知|入口|步骤|教程|进度"
_INFORMATION = f"{_HOW_IT_WORKS}|规则|状态|记录|方式|时间|费用|说明|详情|明细|历史|结果|情况|标准|信息|问题|金额"
_ENDS_IN_HOW = re.compile(rf"(?:{_HOW_IT_WORKS}|的规则)\W*$")
_AS_NOUN = re.compile(rf"(?:申请|订单)?的?(?:{_INFORMATION})|过|的|[之以]?[后前]|时|失败|成功|不了|了[^吧啊\W]")
_STATEMENT = re.compile(r"[没不太很是有]|好慢|失败|成功|到账|[后前时]$|了\W*$")
_ANY_INFORMATION = re.compile(_INFORMATION)
_MODAL = re.compile(r"支持|可以|能|会(?![员议])|应该|允许|算|是")
_AMOUNT_OR_NOTHING = re.compile(rf"[给到这那]|订单|[^{HAN}]*(?:[元块]|$)")
_OBJECT_FIRST = ("把", "将")
_EDITS = ("change", "delete", "add", "create", "send")
_URGED = re.compile(r"(?:吧|掉|一下)\W*$")
_COMPLEMENT = re.compile(r"\s?[一个张份条笔间辆首成为到给掉下了两几\d]|\W*$")
_UNCHOSEN = re.compile(r"[一两几\d]?[个张家间辆份套]")
_NO_OBJECT = re.compile(r"[\w-]*\d[\w-]*|帮我|[把将这那个它的了吧啊掉给我请]|一下|谢谢", re.ASCII)


def read(sentence: str, intent: Intent) -> None:
    sentence, polite = _POLITE.subn("", sentence.translate(_SIMPLIFIED))
    commanding, earlier = True, len(intent.wishes)
    for clause in _CLAUSES.split(sentence):
        if _RETRACTION.match(clause.removeprefix("还是")):
            intent.wishes.clear()
        elif clause.strip():
            commanding = _read_clause(clause, bool(polite), commanding, intent)
    if _HESITATION.search(sentence):
        intent.doubt(0)
    elif _CONDITION.search(sentence):
        intent.doubt(earlier)


def _verbs(text: str, start: int = 0) -> list[re.Match[str]]:
    """A single character is a verb only at the start, or before a complement: 订张票, 把地址改成."""
    return [
        match
        for match in CHINESE_VERB.finditer(text, start)
        if match[1] and (len(match[1]) > 1 or match.start() == start or _COMPLEMENT.match(text, match.end()))
    ]


def _read_clause(clause: str, polite: bool, commanding: bool, intent: Intent) -> bool:
    """Returns whether a bare verb in the next clause would be a command."""
    if refusal := _REFUSAL.search(clause):
        refused = [CHINESE[verb[1]] for verb in _verbs(clause, refusal.end())]
        intent.refused.update(refused)
        if refused or not _verbs(clause[: refusal.start()]):
            return not refused
    marker = _MARKER.search(clause)
    if _QUESTION.search(clause) or (_ASKING_END.search(clause) and not (marker and (polite or "吗" not in clause))):
        intent.asks = True
        may = _MAY_I.match(clause)
        if may and not _LOOKUP.search(clause, may.end()) and (verbs := _verbs(clause, may.end())):
            intent.add(Wish(CHINESE[verbs[0][1]], things(clause), tentative=True))
        return False
    topic, command = (clause[: marker.start()], clause[marker.end() :]) if marker else ("", clause)
    while marker and (again := _MARKER.match(command)):
        command = command[again.end() :]
    command = _FILLER.sub("", command, count=1)
    verb = _main_verb(command, _verbs(command), bool(marker))
    before = topic + command[: verb.start() if verb else None]
    if lookup := _LOOKUP.search(before) or (verb and _LOOKUP.match(command, verb.start())):
        intent.asks = True
        intent.searches |= bool(lookup[1])
        return True
    # 把刚才的订单取消 speaks of the past only to say which order.
    if _NOT_NOW.search(topic if marker or command.startswith(_OBJECT_FIRST) else before) and "的" not in topic[:-1]:
        return "说" not in before
    if not verb:
        if marker and not _ANY_INFORMATION.search(command):
            intent.add(Wish("", things(clause), text=command))
    elif _used_as_verb(verb) and (marker or (commanding and _commands_unmarked(verb))):
        intent.add(_wish(topic, verb))
        return True
    return commanding


def _used_as_verb(verb: re.Match[str]) -> bool:
    """Not in 退款规则 or 取消订单后. But 删除记录 does delete."""
    rest = verb.string[verb.end() :]
    edits_it = CHINESE[verb[1]] in _EDITS and _ANY_INFORMATION.match(rest)
    return not _ENDS_IN_HOW.search(rest) and bool(edits_it or not _AS_NOUN.match(rest))


def _commands_unmarked(verb: re.Match[str]) -> bool:
    """With no 帮我 or 我要, only the shape of the clause shows a command."""
    command, action = verb.string, CHINESE[verb[1]]
    before, rest = command[: verb.start()], command[verb.end() :]
    if _MODAL.search(before) or (action not in _EDITS and _ANY_INFORMATION.search(rest)):
        return False
    if _URGED.search(rest) or command.startswith(_OBJECT_FIRST) or before.startswith("给") or verb[1] == "换成":
        return True
    if (before and CHINESE.get(before) != "create") or _STATEMENT.search(rest):
        return False
    # These are nouns as often as verbs: 退款显示处理中.
    return action not in SELF_CONTAINED or action == "play" or bool(_AMOUNT_OR_NOTHING.match(rest))


def _wish(topic: str, verb: re.Match[str]) -> Wish:
    command = verb.string
    before, rest = f"{topic} {command[: verb.start()]}", command[verb.end() :]
    # The object follows its verb, unless it was put first: 把地址改成…, 订单取消一下.
    after = (
        "" if command.startswith(_OBJECT_FIRST) or verb[1] == "换成" or rest.startswith(("成", "为", "到")) else rest
    )
    # In 服务器的命令, the thing is 命令.
    thing = things(_NO_OBJECT.sub(" ", after.rpartition("的")[2])) or things(_NO_OBJECT.sub(" ", before))
    return Wish(CHINESE[verb[1]], things(f"{before} {rest}"), thing, bool(_UNCHOSEN.match(rest)))


def _main_verb(command: str, verbs: list[re.Match[str]], marked: bool) -> re.Match[str] | None:
    if not verbs:
        return None
    # The object comes first in "把退款申请取消" and "退款申请取消吧".
    if (
        command.startswith(_OBJECT_FIRST)
        or (not marked and verbs[0].start() > 0)
        or _URGED.match(command, verbs[-1].end())
    ):
        return next((verb for verb in verbs if _COMPLEMENT.match(command, verb.end())), verbs[-1])
    # 申请退款 is a refund.
    for verb, following in zip(verbs, [*verbs[1:], None], strict=True):
        if CHINESE[verb[1]] != "create" or not following or following.start() - verb.end() > 2:
            return verb
    return None
