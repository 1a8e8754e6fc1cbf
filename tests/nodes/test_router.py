import pytest

from frugal.routing.tiers import PASS_UP

ODD = "Tell me something about lighthouses"
WEIGHING = "Compare the pros and cons of oil lamps and arc lamps, which is better overall?"


async def test_a_cheap_attempt_that_fails_escalates_once(agent, say, model):
    agent.kit.models.provider.faults += ["empty"] * 3
    report = await say(ODD)
    assert (report["tier"], report["reply"]) == ("strong", "Noted.")
    assert report["reason"].startswith("escalated") and report["model_calls"] == 5

    agent.kit.models.provider.faults += ["empty"] * 20
    report = await say("And about tides?")
    assert (report["tier"], report["model_calls"]) == ("none", 6)


async def test_an_answer_to_the_strong_tiers_question_stays_there(say, model):
    model.then("Do you mean the whole order?")
    await say("I want my money back")
    assert (await say("yes"))["tier"] == "strong"


@pytest.mark.settings(budget={"thread_tokens": 100_000, "near": 0.001})
async def test_near_the_limit_only_risky_turns_stay_strong(say, model):
    assert (await say(WEIGHING))["tier"] == "strong"
    assert (await say(WEIGHING.replace("oil", "gas")))["tier"] == "cheap"
    assert (await say("I want a refund for order 1003"))["tier"] == "strong"


@pytest.mark.settings(budget={"thread_tokens": 100_000, "near": 0.001})
async def test_near_the_limit_no_risk_is_left_to_the_cheap_tier(say, model):
    model.then("Hello.", "Which one?", "Noted.", ("pass_up", {}), "Sorry to hear that.")
    await say(ODD)
    assert (await say("I want my money back"))["tier"] == "strong"
    assert (await say("the blue one"))["tier"] == "strong"
    report = await say("Jeg vil ha pengene tilbake")
    assert (report["tier"], report["reply"]) == ("strong", "Sorry to hear that.")


async def test_only_the_cheap_tier_is_told_to_pass_up(say, model):
    await say(ODD)
    await say("I want my money back")
    assert [PASS_UP in str(each["messages"][0]) for each in model.requests] == [True, False]


async def test_a_matter_that_was_passed_up_stays_with_the_strong_model(say, model):
    model.then(("pass_up", {}))
    said = [f"About lighthouse number {number}" for number in range(4)]
    tiers = [(await say(text))["tier"] for text in [*said, "Thanks!", "And about tides"]]
    assert tiers[:4] == ["strong"] * 4 and tiers[-1] == "cheap"
    assert len({request["model"] for request in model.requests[1:5]}) == 1
