"""A reply that says that something was done, when it was not."""

import pytest

QUESTION = "Tell me something about lighthouses"
INVENTED = "I'm transferring you now."


@pytest.fixture(autouse=True)
def checker(model):
    model.is_true = lambda reply: INVENTED not in reply


async def test_the_strong_model_gets_one_chance_to_make_the_call(say, model):
    model.then(INVENTED, ("hand_off", {"reason": "asked"}))
    streamed = []
    report = await say(QUESTION, on_text=lambda _, text: streamed.append(text))
    assert "passed this conversation" in report["reply"] and INVENTED not in report["reply"]
    assert report["tier"] == "strong" and "Not sent" in model.last_result
    assert "".join(streamed).startswith(f"{INVENTED}Sorry, I spoke too soon")


async def test_a_second_invention_is_corrected_and_never_cached(say, model):
    model.then(("get_product", {"product_id": "HP101"}), INVENTED, INVENTED)
    assert (await say(QUESTION))["reply"].startswith("I'm sorry, I haven't been able")
    assert "HP101" in model.checked[1]["records"] and "records" not in model.checked[0]
    assert (await say(QUESTION, "another", "other"))["reply"] == "Noted."


async def test_an_action_that_ran_is_not_denied_along_with_an_invention(telco, say, model):
    await telco.ask(("bar_line", {"line_id": "L1"}))
    model.then(INVENTED, INVENTED)
    assert (await say("yes"))["reply"] == "I have submitted this for you: Bar L1."


@pytest.mark.settings(shops={"sample": {"approval_limit": 20}})
async def test_nor_is_a_payment_that_needed_no_yes(agent, say, model):
    @agent.kit.tools.add(needs="nothing", amount="amount", says={"en": "Credit {amount}."})
    def goodwill(session, amount: float):
        return {"reference": "R-1"}

    model.then(("goodwill", {"amount": 5}), INVENTED, INVENTED)
    reply = (await say("I want my money back"))["reply"]
    assert reply == "I have submitted this for you: Credit 5.00."


@pytest.mark.parametrize("can_check", [True, False])
async def test_only_a_checked_reply_is_cached(agent, say, model, can_check):
    def rules(request):
        is_silent = not (can_check or request.get("tools"))
        return {"role": "assistant", "content": "Hm."} if is_silent else model(request)

    agent.kit.models.provider.rules = rules
    assert (await say(QUESTION))["reply"] == "Noted."
    assert ((await say(QUESTION, "another", "other"))["tier"] == "cache") == can_check


async def test_the_check_knows_how_each_action_ended(telco, say, model):
    telco.outcome = {"success": False}
    await telco.ask(("bar_line", {"line_id": "L1"}))
    await say("yes")
    [outcome] = model.checked[-1]["done"]
    assert outcome.startswith("failed; bar_line; Bar L1.")


async def test_a_reply_that_presents_a_search_is_checked_too(say, model):
    await say(QUESTION)
    model.then(("search_products", {"query": "HP101"}), "I have reserved HP101.")
    await say("Anything for a lighthouse?")
    assert model.checked[-1]["reply"] == "I have reserved HP101."
