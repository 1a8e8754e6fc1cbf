"""What a thread and a shop have cost, for the desk and for Prometheus."""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from frugal.conversations import outcomes
from frugal.cost import budget, refusals, reports, requests
from frugal.cost.turns import turns
from frugal.server import metrics
from frugal.server.bodies import Text
from frugal.server.chat_api import Who
from frugal.server.desk_api import read_aside
from frugal.server.hosting import db, settings

SPEND_DAYS = 30

router = APIRouter(prefix="/api")


@router.get("/staff/inspect")
async def inspect(who: Who, thread: Text) -> Any:
    def read(connection: sa.Connection) -> Any:
        place = {"shop": who.shop, "thread": thread}
        each_turn = connection.execute(turns.select().filter_by(**place).order_by(turns.c.at))
        rows = [row._asdict() for row in each_turn]
        return {"turns": rows, "calls": requests.calls_of(connection, **place)}

    return await db.run(read)


@router.get("/staff/request")
async def request(who: Who, thread: Text, key: Text) -> Any:
    return await db.run(requests.request_of, who.shop, thread, key)


@router.get("/staff/spend")
async def spend(who: Who) -> Any:
    days = reports.last_days(SPEND_DAYS, budget.budget_of(settings, who.shop))

    def read(connection: sa.Connection) -> Any:
        today = refusals.by_setting(connection, who.shop, days.last.isoformat())
        return {
            "refused_today": {setting: each._asdict() for setting, each in today.items()},
            "rows": outcomes.report(connection, who.shop, days.since),
            "days": [days.first + timedelta(each) for each in range(SPEND_DAYS)],
            "budgets": budget.standing(connection, settings, who.shop),
        }

    return await read_aside(read)


@router.get("/staff/budgets")
async def budgets(who: Who) -> Any:
    return await db.run(budget.standing, settings, who.shop)


@router.get("/metrics")
async def counters() -> Response:
    return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)
