"""Does a real model read the engine's notation as well as it reads JSON?

    python -m bench.reading logs.jsonl.gz --ranked search_products

Each question has one right answer in the log. It is put to the strong tier twice: on the messages
as they were recorded, and on what the engine makes of them. The messages go as one text, so the
model needs no tool calling, and it cannot use `recall`.
"""

import asyncio
import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from frugal.cli.evals import terminal_runner
from frugal.cli.output import note
from frugal.context import tables, tokens
from frugal.context.engine import Engine, empty_context
from frugal.cost.control import mean_interval, share_interval
from frugal.evals.runner import Asker
from frugal.messages import Message, text_of
from frugal.rates import Reader
from frugal.replay import logs
from frugal.replay.steps import holds
from frugal.settings import load_settings
from frugal.testing import StandIn
from frugal.values import leaves

OPENING = [
    {"role": "system", "content": "Answer the question from the record, with the value alone."},
    {"role": "user", "content": "tool: Box 7 weighs 3 kg.\n\nWhat is the weight of box 7?"},
    {"role": "assistant", "content": "3 kg"},
]
LONG_THREAD = "long thread"
LONGEST_REPLY = 200  # characters; one that repeats the record would hold any answer
PER_RESULT = 5  # questions of one form


class Question(NamedTuple):
    form: str
    text: str
    answers: list[str]  # a right reply holds them all


class Probe(NamedTuple):
    messages: list[Message]
    questions: list[Question]


class Answered(NamedTuple):
    form: str
    in_full: bool  # whether the reply was right
    through_engine: bool


def results_of(messages: Sequence[Message]) -> Iterator[list[Message]]:
    """Each JSON result with the call that asked for it."""
    calls = {call["id"]: call for each in messages for call in each.get("tool_calls", ())}
    for each in messages:
        if (call := calls.get(each.get("tool_call_id"))) and tables.parse(text_of(each)):
            yield [{"role": "assistant", "content": None, "tool_calls": [call]}, each]


def questions_on(value: Any, written: str) -> Iterator[Question]:
    """About each value in a result that is in view, named by the form in which it is written."""
    if isinstance(value, list):
        yield from _about_rows("", value, written)
        return
    for name, part in value.items():
        rows = list(part.values()) if isinstance(part, dict) else part
        if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows):
            yield from _about_rows(name, part, written)
        else:
            form = "inline object" if isinstance(part, dict) else "field"
            for path, answers in _cells(part):
                yield Question(form, f"What is the {' '.join([name, *path])}?", answers)


def _about_rows(name: str, table: Any, written: str) -> Iterator[Question]:
    rows = list(table.values()) if isinstance(table, dict) else table
    if not all(isinstance(row, dict) for row in rows):
        return
    text = next((each for each in tables.fields(written) if each.startswith(f"{name}:")), written)
    columns = {key: [row.get(key) for row in rows] for key in rows[0]}
    unique = (k for k, cells in columns.items() if len(_texts(cells)) == len(rows))
    if (key := next(unique, None)) is None and len(rows) > 1:
        return
    for row in rows:
        if tables.ROWS_MARK.search(written) and not (key and holds(text, row[key])):
            continue  # the row was left out
        which = f" with {key} {row[key]}" if len(rows) > 1 else ""
        for path, answers in _cells(row):
            if len(path) > 1:
                form = "dotted column" if ".".join(path) in text else "inline object"
            elif "[#," in text:
                form = "numbered rows"
            else:
                form = "table" if len(rows) > 1 else "inline object"
            if not (which and path == (key,)):
                asked = f"What is the {' '.join(path)} of the {name or 'result'} entry{which}?"
                yield Question(form, asked, answers)


def _cells(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Short texts and numbers, and short lists of them. True or false could be guessed."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _cells(part, (*path, name))
    elif 0 < len(items := value if isinstance(value, list) else [value]) == len(_texts(items)) <= 2:
        yield path, [each.removesuffix(".0") for each in items]


def _texts(values: list[Any]) -> set[str]:
    return {each for each in values if isinstance(each, str) and 1 < len(each) <= 30}


def result_probes(
    threads: list[list[Message]],
    engine: Engine,
    each_form: int,
    longest: int,
    chance: random.Random,
) -> list[Probe]:
    """About `each_form` questions for each form, on as few results as will give them."""
    found: dict[str, Probe] = {}
    for messages in threads:
        for shown in results_of(messages):
            if len(text := text_of(shown[1])) <= longest:
                asked = list(questions_on(tables.parse(text), _last_result(engine, shown)))
                found[_as_text(shown)] = Probe(shown, chance.sample(asked, len(asked)))
    probes = chance.sample(list(found.values()), len(found))
    supply = Counter(form for each in probes for form in {q.form for q in each.questions})
    picked: list[Probe] = []
    taken = Counter[str]()
    for form in sorted(supply, key=supply.__getitem__):  # rare first: they bring others too
        for probe in [each for each in probes if any(q.form == form for q in each.questions)]:
            if taken[form] >= each_form:
                break
            probes.remove(probe)
            picked.append(Probe(probe.messages, []))
            before = taken.copy()
            for question in probe.questions:
                if taken[question.form] < min(each_form, before[question.form] + PER_RESULT):
                    taken[question.form] += 1
                    picked[-1].questions.append(question)
    return picked


def thread_probe(messages: list[Message], length: int, chance: random.Random) -> Probe | None:
    """The first `length` tokens of a thread, with questions on the results in it whose values the
    agent went on to use."""
    kept: list[Message] = []
    for message in (each for each in messages if each["role"] != "system"):
        if message["role"] == "user" and sum(map(tokens.message_tokens, kept)) > length:
            break
        kept.append(message)
    else:
        return None
    used = " ".join(_as_text([each]) for each in kept if each["role"] == "assistant")
    latest: dict[str, Question] = {}
    for call, result in results_of(kept):
        given = json.loads(call["tool_calls"][0]["function"]["arguments"] or "{}")
        subject = next((str(value) for _, value in leaves(given)), "the last call")
        for _, text, answers in questions_on(tables.parse(text_of(result)), ""):
            asked = f"For {subject}: {text}"
            latest[asked] = Question(LONG_THREAD, asked, answers)
    fair = [
        each
        for each in latest.values()
        if all(holds(used, value) and not holds(each.text, value) for value in each.answers)
    ]
    return Probe(kept, chance.sample(fair, min(len(fair), 2 * PER_RESULT))) if fair else None


def _last_result(engine: Engine, messages: list[Message]) -> str:
    return text_of(engine.request(engine.truncate(empty_context(), messages))[-1])


def _as_text(messages: Sequence[Message]) -> str:
    lines = []
    for each in messages:
        calls = [call["function"] for call in each.get("tool_calls") or ()]
        lines += [f"{each['role']}: {text_of(each)}"] * bool(text_of(each))
        lines += [f"call: {call['name']} {call['arguments']}" for call in calls]
    return "\n".join(lines)


async def ask(asker: Asker, engine: Engine, probe: Probe, seen: list[Any]) -> list[Answered]:
    async def summarise(request: list[Message]) -> str:
        return text_of(await asker.ask("summary", request))

    context = empty_context()
    if probe.questions[0].form == LONG_THREAD:
        context = await engine.compress(
            context,
            probe.messages,
            Reader("strong", asker.models.planning_rates("strong"), now=0),
            summary_rates=None,
            summarise=summarise,
        )
    context = engine.truncate(context, probe.messages[context["taken"] :])
    small = [
        each["message"] for each in engine.entries(context) if each["at"] >= 0 or context["head"]
    ]
    right = defaultdict(list)
    for record in _as_text(probe.messages), _as_text(small):  # in turn, so that each stays cached
        for at, (form, text, answers) in enumerate(probe.questions):
            asked = {"role": "user", "content": f"{record}\n\n{text} Give only the value."}
            reply = text_of(await asker.ask("strong", [*OPENING, asked]))
            is_right = all(holds(reply.lower(), each.lower()) for each in answers)
            right[at].append(is_right and len(reply) <= LONGEST_REPLY)
            seen.append({"form": form, "asked": asked["content"], "right": answers, "reply": reply})
    return [Answered(each.form, *right[at]) for at, each in enumerate(probe.questions)]


def report(answered: list[Answered]) -> None:
    print("| form | questions | in full | through the engine | difference |\n" + "| --- " * 5 + "|")
    forms = {
        form: [each for each in answered if each.form == form]
        for form in sorted({each.form for each in answered})
    }
    forms["all results"] = [each for each in answered if each.form != LONG_THREAD]
    for form, pairs in forms.items():
        if (count := len(pairs)) < 2:
            continue
        cells = []
        for hits in sum(p.in_full for p in pairs), sum(p.through_engine for p in pairs):
            low, high = share_interval(hits, count)
            cells.append(f"{hits / count:.0%} ({low:.0%} to {high:.0%})")
        # Shifted by one, since `mean_interval` is for amounts that are never negative.
        gains = [1 + each.through_engine - each.in_full for each in pairs]
        low, high = mean_interval(sum(gains), sum(gain**2 for gain in gains), count)
        gain = f"{sum(gains) / count - 1:+.0%} ({low - 1:+.0%} to {high - 1:+.0%})"
        print(f"| {form} | {count} | {' | '.join(cells)} | {gain}{', worse' * (high < 1)} |")


def main(
    log: Path,
    ranked: Annotated[list[str] | None, typer.Option(help="A tool that ranks rows.")] = None,
    questions: Annotated[int, typer.Option(help="For each form.")] = 60,
    form: Annotated[list[str] | None, typer.Option(help="Only this form.")] = None,
    longest: Annotated[int, typer.Option(help="Characters of a result.")] = 8000,
    threads: Annotated[int, typer.Option(help="How many long threads.")] = 5,
    length: Annotated[int, typer.Option(help="Tokens of a long thread.")] = 16_000,
    seed: int = 0,
    cap: Annotated[float, typer.Option(help="The most USD to spend.")] = 1,
    dump: Annotated[Path | None, typer.Option(help="Write each question and reply here.")] = None,
) -> None:
    tokens.load()
    settings, chance = load_settings(), random.Random(seed)
    asker = Asker(settings, terminal_runner(cap), "reading", StandIn)
    engine = Engine(settings.context, "", [], frozenset(ranked or ()))
    with log.open("rb") as file:
        recorded = [each.messages for each in logs.read(file, note)]
    chance.shuffle(recorded)
    probes = result_probes(recorded, engine, questions, longest, chance)
    long = (probe for each in recorded if (probe := thread_probe(each, length, chance)))
    probes += [probe for _, probe in zip(range(threads), long, strict=False)]
    probes = [Probe(m, [q for q in asked if not form or q.form in form]) for m, asked in probes]
    probes = [each for each in chance.sample(probes, len(probes)) if each.questions]

    seen: list[Any] = []
    jobs = [(each.questions[0].form, partial(ask, asker, engine, each, seen)) for each in probes]
    size = sum(2 * len(asked) * tokens.count(_as_text(shown)) for shown, asked in probes)
    done = asyncio.run(asker.run(jobs, asker.rates["strong"].usd(size, 0, size / 50)))
    report([each for answered in done for each in answered])
    if asker.runner.stopped:
        print(f"Stopped early. {asker.runner.stopped}")
    if dump:
        dump.write_text("".join(f"{json.dumps(each)}\n" for each in seen))


if __name__ == "__main__":
    typer.run(main)
