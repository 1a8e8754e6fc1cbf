"""How the stand-in provider plays a shop's support model: by rules, from the request alone."""

from frugal.messages import Message
from frugal.shop.rows import Row
from frugal.shop.stand_in.reading import Reading, Stop
from frugal.shop.stand_in.turn import answer

KNOWN_TOOLS = {
    *("search_products", "get_product", "list_orders", "get_order", "check_order"),
    *("refund_order", "cancel_order", "change_address", "recall", "search_faq", "hand_off"),
    *("pass_up", "load_tools"),
}


def reply(request: Row) -> Message | None:
    if not request.get("tools"):
        return None
    chat = Reading(request)
    # A tool that was added to the shop is left to the generic rules, when a message names it.
    added = [name.split("_") for name in chat.tools - KNOWN_TOOLS]
    if any(len(word) > 4 and word in chat.plain for name in added for word in name):
        return None
    try:
        return {"role": "assistant", "content": answer(chat)}
    except Stop as stop:
        return {"role": "assistant", **stop.args[0]}
