"""The trader's side of `frugal demo --domain trading`: a day on which the sample feed crashes."""

from collections.abc import AsyncIterator
from datetime import datetime

from app.domains.trading.desk import desk
from frugal import Demo, Session

DAY = {
    "08:00": ["早上好", "账户余额多少？", "BTC 和 ETH 现在什么价？", "我的策略是什么？"],
    "08:05": ["BTC、ETH、SOL、BNB、XRP 有什么信号？"],
    "08:07": ["BTC 能买吗？", "买入 15000 USDT 的 BTC", "买入 8000 USDT 的 BTC", "确认"],
    "09:15": ["现在的价格", "赚了多少？", "ETH 和 BNB 怎么看？"],
    "10:30": ["BTC 价格", "我的持仓", "RSI 超过多少就不买了？", "SOL 要不要买？"],
    "10:32": ["SOL 和 XRP 有什么信号"],
    "11:20": ["SOL 多少钱", "布林带对 SOL 来说意味着什么？", "还剩多少钱？"],
    "12:00": ["Prices, please", "How am I doing?", "What does the MACD tell me about ETH?"],
    "13:30": ["How much is BTC?", "Should I sell BTC?", "Where is my stop-loss on BTC?"],
    "15:00": ["Prices", "Any signals on BTC, ETH, SOL, BNB and XRP?"],
    "15:01": ["Should I buy ETH?", "Buy 2 ETH", "yes", "What are my positions?"],
    "16:15": ["BTC and ETH prices", "What's my profit?", "Should I hold BTC and ETH?"],
    "17:30": ["ETH price?", "ETH 为什么突然暴跌？市场情绪怎么样？"],
    "17:40": ["ETH 该不该卖？", "止损 ETH", "确认", "盈亏多少？"],
    "18:10": ["现在的价格", "分析一下 SOL"],
    "18:12": ["SOL 能买吗？", "抄底 3000 USDT 的 SOL", "确认"],
    "19:30": ["SOL 和 ETH 多少钱？", "BTC 该不该卖？", "我的余额"],
    "21:00": ["现在的价格", "BTC、ETH、SOL、BNB、XRP 有什么信号？", "我的持仓"],
    "21:02": ["BTC 该不该持有？", "今天的交易记录", "晚安"],
}


async def script(session: Session) -> AsyncIterator[str]:
    for time, messages in DAY.items():
        desk(session).stopped_at = datetime.fromisoformat(f"2026-03-02T{time}Z").timestamp()
        for message in messages:
            yield message


demo = Demo("A day of paper trading", script)
