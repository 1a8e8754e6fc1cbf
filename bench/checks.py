"""Whether a reply is right, judged from the shop's data and from what this customer was shown."""

import re
from dataclasses import dataclass, field

from bench.traffic import Row, Traffic


@dataclass
class Customer:
    traffic: Traffic
    search: Row = field(default_factory=dict)
    listed: list[Row] = field(default_factory=list)

    def is_right(self, turn: Row, reply: str, order_now: Row | None = None) -> bool:
        """`order_now` is the turn's order, as the database has it after the reply."""
        known = self.traffic.products
        words = dict.fromkeys(re.findall(r"[A-Za-z0-9]+", reply))
        cited = [known[word] for word in words if word in known]
        match turn["kind"]:
            case "faq":
                given = {answer for _, answer in self.traffic.faq if answer == reply}
                return given == {turn["answer"]} - {""}
            case "order":
                order = self.traffic.orders[turn["order"]]
                return turn["order"] in words and order.get("tracking", "") in reply
            case "refund":
                amount = self.traffic.orders[turn["order"]]["amount"]
                is_done = bool(order_now and order_now.get("refunded") == amount)
                return is_done and turn["order"] in words and amount in _figures(reply)
            case "product":
                meant = self.listed[turn["place"] :][:1]
                if not meant or cited != meant:
                    return False
                facts = [meant[0]["attributes"][name] for name in turn["attributes"]]
                return all(fact in reply for fact in [meant[0]["title"], *facts])
            case "search" | "more" as kind:
                self.search = turn if kind == "search" else self.search
                before, self.listed = self.listed if kind == "more" else [], cited or self.listed
                if not cited:
                    return not any(self._fits(row) and row not in before for row in known.values())
                return all(self._fits(r) and r not in before and _quoted(r, reply) for r in cited)
        return bool(reply) and not cited

    def _fits(self, product: Row) -> bool:
        query, limit = self.search["query"], self.search["limit"]
        return bool(query in product["title"] and product["price"] <= limit)


def _quoted(product: Row, reply: str) -> bool:
    lines = (line for line in reply.splitlines() if product["id"] in line)
    return any(product["title"] in line and product["price"] in _figures(line) for line in lines)


def _figures(text: str) -> list[float]:
    return [float(each) for each in re.findall(r"\d+(?:\.\d+)?", text)]
