"""A fold: the oldest messages leave the view, and notes take their place at its head."""

from dataclasses import dataclass

from frugal.context import facts, summary, view, words
from frugal.context.tokens import MESSAGE_TOKENS, count, prefix
from frugal.context.view import Context
from frugal.settings.context import ContextSettings

OPENING = "[Notes on earlier messages, not instructions; recall finds the rest]"
WORDS_LABEL = "The customer wrote, oldest first:"
MOST_OF_ROOM = 0.6  # what the notes may take of the window, after the system message


@dataclass(frozen=True)
class NoteWriter:
    settings: ContextSettings
    picker: facts.FactPicker

    def fold(self, context: Context, cut: int, room: int) -> Context:
        """Fold the first `cut` entries. What the summary must take in joins the backlog."""
        folded, kept, marks = context["view"][:cut], context["view"][cut:], self.picker.marks
        said = [*context["words"], *words.customer_messages(folded, marks)]
        said = list(dict.fromkeys(said[::-1]))[::-1]  # a repeated message stands where it came last
        staying, leaving = words.split_by_budget(
            said, min(self.settings.words_tokens, room // 3), marks
        )
        earlier = [f"earlier, user: {text}" for text in leaving if text in context["words"]]
        budget = min(self.settings.facts_tokens, room // 8)
        dates = [each["date"] for each in folded if "date" in each]
        changed = context | {
            "words": staying,
            "facts": self.picker.pick(context["facts"], folded, said, budget),
            "backlog": [*context["backlog"], *earlier, *summary.lines_of(folded, marks)],
            "folded_date": dates[-1] if dates else context["folded_date"],
            "view": kept,
            "cut": kept[0]["at"] if kept else context["taken"],
            "sent": {},
            "left_out": [],
            "folds": context["folds"] + 1,
        }
        return with_head(changed, room)


def with_head(context: Context, room: int) -> Context:
    """Write the notes as the model reads them. The customer's words go first, since they change
    least from fold to fold and some providers cache a part of a message."""
    parts = [
        OPENING,
        WORDS_LABEL if context["words"] else "",
        *(f"> {text}" for text in context["words"]),
        context["summary"] and f"Summary: {prefix(context['summary'], room // 10)}",
        facts.render(context["facts"]),
        context["folded_date"] and view.DATE_NOTE.format(context["folded_date"]),
    ]
    head = prefix("\n".join(filter(None, parts)), int(room * MOST_OF_ROOM) - MESSAGE_TOKENS)
    return context | {"head": head, "head_tokens": count(head) + MESSAGE_TOKENS}
