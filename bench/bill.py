"""The sale-day bill beside the peers', counted at the provider."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from app.domains.shop.backend import backend_for
from bench.checks import Customer
from bench.contenders import CHAT, Peer, enter
from bench.recorded.playback import CHEAP_MODEL, CHEAP_SHARE, MODEL, RATES
from bench.traffic import Row, Traffic, Turn, sale_day
from frugal.settings import SAMPLE_SHOP

PEERS = [
    Peer(),
    Peer(rows=5),
    *(Peer("summarization", rows=5, trigger=tokens) for tokens in (1000, 2000, 4000)),
    *(Peer("context editing", rows=5, trigger=tokens) for tokens in (1000, 4000)),
]
TARGET = 0.8


@dataclass
class Run:
    used: Counter[str] = field(default_factory=Counter)
    on_cheap: Counter[str] = field(default_factory=Counter)  # summaries and checks
    turns: int = 0
    wrong: list[tuple[Turn, str]] = field(default_factory=list)

    @property
    def right(self) -> int:
        return self.turns - len(self.wrong)

    def usd(self, discount: bool) -> float:
        return _usd(self.used, discount) + CHEAP_SHARE * _usd(self.on_cheap, discount)


def _usd(used: Counter[str], discount: bool) -> float:
    read, written = (used[f"{kind}_tokens"] * discount for kind in ("cached", "cache_write"))
    plain = used["input_tokens"] - read - written
    return RATES.usd(written + plain / RATES.write_premium, read, used["output_tokens"])


def run() -> Iterator[tuple[str, list[Row]]]:
    return compare({"sale12": sale_day(40, 12), "sale100": sale_day(4, 100)})


def compare(traffics: dict[str, Traffic]) -> Iterator[tuple[str, list[Row]]]:
    targets, details = [], []
    for name, traffic in traffics.items():
        # A peer sends the same requests with a cache and without, so one run serves for both.
        peers = {str(peer): asyncio.run(play(peer, traffic)) for peer in PEERS}
        for discount in True, False:
            case = f"{name}, {'with' if discount else 'no'} cache discount"
            ours = asyncio.run(play(CHAT, traffic, discount))
            usd = ours.usd(discount)
            least, best = min((each.usd(discount), who) for who, each in peers.items())
            targets.append(
                {"case": case, "ours": usd, "best_peer": least, "peer": best}
                | {"ratio": usd / least, "target": TARGET, "turns": ours.turns, "right": ours.right}
                | {"most_right_peer": max(each.right for each in peers.values())}
            )
            details += [
                {"case": case, "who": who, "usd": each.usd(discount), "right": each.right}
                | {key: each.used[key] for key in ("calls", "input_tokens", "output_tokens")}
                for who, each in ({"ours": ours} | peers).items()
            ]
    yield (
        f"The bill in USD, on {MODEL}, with side calls on {CHEAP_MODEL}. The model is scripted.",
        targets,
    )
    yield "Every contender", details


async def play(
    who: str | Peer, traffic: Traffic, discount: bool = True, without: Sequence[str] = ()
) -> Run:
    done = Run()
    async with enter(who, traffic, without=without) as contender:
        if not discount:  # the agent is not told: it has to notice from the usage reports
            contender.provider.cache_seconds = 0
        shop = backend_for(contender.kit.db, SAMPLE_SHOP)
        for name, turns in traffic.items():
            customer = Customer()
            for turn in turns:
                reply = await contender.play(turn, name, thread=name)
                done.turns += 1
                if not customer.is_right(turn, reply, await shop.order(name, turn.order) or {}):
                    done.wrong.append((turn, reply))
        billed = contender.provider.billed
        done.used, done.on_cheap = billed[MODEL], billed[CHEAP_MODEL]
    return done
