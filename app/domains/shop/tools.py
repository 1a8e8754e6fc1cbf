"""The shop's tools. To add one, write a decorated function here."""

from app.domains.shop.backend import Backend, Row, backend_for
from app.domains.shop.plans import find_order, plan_address, plan_cancel, plan_refund
from frugal import Registry, Session, ToolError
from frugal.shop.backend import FOR_CARDS
from frugal.shop.money import exact

tools = Registry()

# What an action's plan has told the customer already.
_IN_THE_PLAN = ("order_id", "status", "currency", "refund", "refunded", "address")


def _shop(session: Session) -> Backend:
    return backend_for(session.db, session.who.shop)


def _customer(session: Session) -> str:
    return str(session.who.customer)  # a personal tool never runs without one


def _without(names: tuple[str, ...], row: Row) -> Row:
    return {name: value for name, value in row.items() if name not in names}


@tools.add(ranked=True)
async def search_products(
    session: Session,
    query: str,
    min_price: float | None = None,
    max_price: float | None = None,
    category: str | None = None,
    in_stock: bool = False,
) -> Row:
    """Find products by keywords, best first."""
    found = await _shop(session).search(
        query, min_price=min_price, max_price=max_price, category=category, in_stock=in_stock
    )
    return found | {"results": [_without(FOR_CARDS, row) for row in found["results"]]}


@tools.add(read_only=True)
async def get_product(session: Session, product_id: str) -> Row:
    """A product's full details."""
    if product := await _shop(session).product(product_id):
        return _without(FOR_CARDS, product)
    raise ToolError(session.say("no_such_product", product=product_id))


@tools.add(read_only=True, personal=True)
async def list_orders(session: Session) -> list[Row]:
    """The customer's recent orders."""
    return await _shop(session).orders(_customer(session))


@tools.add(read_only=True, personal=True)
async def get_order(session: Session, order_id: str) -> Row:
    """An order's status, items and tracking."""
    return await find_order(session, order_id)


@tools.add(takes_credentials=True)
async def check_order(session: Session, order_id: str, email: str) -> Row:
    """An order's status, for a visitor who is not signed in."""
    if status := await _shop(session).order_status(order_id, email):
        return {"order_id": order_id, "status": status}
    raise ToolError(session.say("no_such_order", order=order_id))


@tools.add(risky=True, plan=plan_refund)
async def refund_order(session: Session, order_id: str, amount: float | None = None) -> Row:
    """Refund an order, in full unless amount is given."""
    key = str(session.action_key)
    done = await _shop(session).refund(_customer(session), order_id, exact(str(amount)), key=key)
    return _without(_IN_THE_PLAN, done)


@tools.add(risky=True, plan=plan_cancel)
async def cancel_order(session: Session, order_id: str) -> Row:
    """Cancel an order that has not shipped."""
    done = await _shop(session).cancel(_customer(session), order_id, key=str(session.action_key))
    return _without(_IN_THE_PLAN, done)


@tools.add(risky=True, plan=plan_address)
async def change_address(session: Session, order_id: str, address: str) -> Row:
    """Change the address of an order that has not shipped."""
    key = str(session.action_key)
    done = await _shop(session).change_address(_customer(session), order_id, address, key=key)
    return _without(_IN_THE_PLAN, done)
