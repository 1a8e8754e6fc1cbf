"""How the stand-in provider plays a shop's support model: by rules, from the request alone."""

from app.core.messages import Message
from app.domains.shop.stand_in.reading import Reading, Row, Stop
from app.domains.shop.stand_in.turn import answer


def reply(request: Row, *, ids_only: bool = False) -> Message | None:
    """With `ids_only` it cites products as the prompt asks, and leaves the rest to the cards."""
    if not request.get("tools"):
        return None
    try:
        return {"role": "assistant", "content": answer(Reading(request, ids_only))}
    except Stop as stop:
        return {"role": "assistant", **stop.args[0]}
