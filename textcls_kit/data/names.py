"""The column names that we know. The patterns apply to a name's `key`."""

import re
import unicodedata
from collections.abc import Iterable

_TOPIC = "(?:新闻|文章|评论|评价|用户|文本|短信|留言|投诉|问题|工单|反馈|微博|情感|所属|人工|分类)?"
_BODY = "text|sentence|content|body|review|comment|message|document|article|query|question|description|abstract"
_BODY += "|文本|内容|內容|正文|句子|评论|評論|评价|留言|问题|描述|摘要"
_TITLE = "title|headline|标题|標題"
_LABEL = "label|class|category|target|tag|topic|intent|sentiment|标签|標籤|类别|類別|分类|分類|类型|类目|情感|意图|标注"
_HALF = "(?:sentence|sent|text|question|query|s|q|句子|文本|问题|问句)"

TEXT = re.compile("text|文本")
BODY = re.compile(f"{_TOPIC}({_BODY})[sa]?")
TITLE = re.compile(f"{_TOPIC}({_TITLE})")
LABEL = re.compile(f"{_TOPIC}({_LABEL})(s|id|编号)?")
LABEL_NAME = re.compile(f"({_LABEL})(des|desc|name|text|名称|名)")
BOOKKEEPING = re.compile("id|idx|index|date|time|url|source|unnamed:0|序号|编号|日期|时间|来源|备注")
FIRST_OF_PAIR = re.compile(f"{_HALF}[1a一]|{_HALF}left|premise|前提")
SECOND_OF_PAIR = re.compile(f"{_HALF}[2b二]|{_HALF}right|hypothesis|假设")
QUESTION = re.compile("query|question|问题")
REPLY = re.compile("title|answer|passage|doc|document|reply|response|答案|回答")  # a pair, if their match is scored
KNOWN = re.compile(
    "|".join(names.pattern for names in (BODY, TITLE, LABEL, LABEL_NAME, BOOKKEEPING, FIRST_OF_PAIR, SECOND_OF_PAIR))
)
NAME_LIKE = re.compile(f".*({_BODY}|{_TITLE}|{_LABEL})")  # a sign of a header, but too weak to choose a column by

# The columns that `predict` and `evaluate --errors` write. One that is in the way gains "original_" in front.
ORIGINAL_LABEL = re.compile("originallabel")
ANSWER = re.compile(r"(original)*label\d*")
PROBABILITY = re.compile(r"(original)*probability\d*")


def key(name: str) -> str:
    """A name without what varies in typing it: case, width, spaces, and a remark in brackets."""
    return re.sub(r"^data\.|[\s_\ufeff]|(?<=.)\(.*\)", "", unicodedata.normalize("NFKC", name[:200]).casefold())


def matching(patterns: Iterable[re.Pattern[str]], names: list[str], among: Iterable[int]) -> list[int]:
    """The columns whose names fit the first pattern that any name fits."""
    keys = {column: key(names[column]) for column in among}
    matches = ([column for column in keys if pattern.fullmatch(keys[column])] for pattern in patterns)
    return next(filter(None, matches), [])


def make_room(names: list[str], added: Iterable[str]) -> list[str]:
    """Rename the user's columns that have the name of one that we add."""
    ours = set(added)
    taken = ours | {name.lower() for name in names}
    renamed = []
    for name in names:
        if name.lower() in ours:
            while name.lower() in taken:
                name = f"original_{name}"
            taken.add(name.lower())
        renamed.append(name)
    return renamed
