"""The customer's side of `frugal demo`."""

from collections.abc import AsyncIterator

from frugal.domain import Demo
from frugal.session import Session

MESSAGES = (
    "你好",
    "优惠券怎么用",
    "订单 1003 签收了吗？",
    "想买个蓝牙耳机，预算 600 以内，通勤用",
    "第二个保修多久？",
    "还有别的吗",
    "预算改成 400",
    "再推荐一款机械键盘",
    "第一个和第三个哪个更适合办公室？",
    "有没有无线鼠标",
    "想给妈妈买个空气炸锅，300 左右",
    "第一个有货吗",
    "再看看智能手表",
    "Do you have running shoes under 500?",
    "How much is the second one?",
    "I need a backpack",
    "Show me a power bank under 200",
    "Do you ship overseas?",
    "I'm looking for a bluetooth speaker",
    "Where is order 1001?",
    "有没有轻薄的笔记本电脑",
    "推荐一款拍照手机，3000 以内",
    "对了，订单 1003 的水壶漏水，我要退款",
    "确认",
    "谢谢，再见",
)


async def script(_: Session) -> AsyncIterator[str]:
    for message in MESSAGES:
        yield message


demo = Demo("A sale day in the sample shop", script)
