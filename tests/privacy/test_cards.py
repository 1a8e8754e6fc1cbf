import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from frugal.privacy.cards import mask_cards, mask_result

CARD = "[card ending 1111]"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Charge 4111 1111 1111 1111, CVV 123.", f"Charge {CARD}, CVV ***."),
        ("4111-1111-1111-1111 12/28 123", f"{CARD} 12/28 ***"),
        ("4111 1111 1111 1111 123", f"{CARD} ***"),
        (
            "4111111111111111 exp 12/2028, security code is 737",
            f"{CARD} exp 12/2028, security code is ***",
        ),
        ("卡号４１１１１１１１１１１１１１１１安全码123", f"卡号{CARD}安全码***"),
        ("4111\xa01111\xa01111\xa01111", CARD),
        ("Amex 3782 822463 10005 CID 1234", "Amex [card ending 0005] CID ***"),
        ("退到6205500000000000004", "退到[card ending 0004]"),
        ("Mi tarjeta es 5555.5555.5555.4444", "Mi tarjeta es [card ending 4444]"),
        ("Refund order 1001 to 4111111111111111", f"Refund order 1001 to {CARD}"),
        ("order 10012 4111 1111 1111 1111", f"order 10012 {CARD}"),
        ("my card number is 4111 1111 1111 1112", "my card number is [card ending 1112]"),
        ("and the cvc: 999", "and the cvc: ***"),
        ("Card for the order: 4111 1111 1111 1111", f"Card for the order: {CARD}"),
        ("订单号是4111111111111111", f"订单号是{CARD}"),
        ("order 1003 4111 1111 1111 1111", f"order 1003 {CARD}"),
        ("#4111111111111111 visa4111111111111111", f"#{CARD} visa{CARD}"),
        ("4111/1111/1111/1111", CARD),
        ("4111\r\n1111\r\n1111\r\n1111\r\n12/28\r\n123", f"{CARD}\r\n12/28\r\n***"),
        ("4111 – 1111 – 1111 – 1111", CARD),
        ("41 11 11 11 11 11 11 11", CARD),
        ("٤١١١١١١١١١١١١١١١", CARD),
        ("4222222222222 or 4222 2222 2222 2", "[card ending 2222] or [card ending 2222]"),
    ],
)
def test_a_card_and_its_code_are_masked(text, masked):
    assert mask_cards(text) == masked == mask_cards(masked)


@pytest.mark.parametrize(
    "text",
    [
        "27.01.2027 - 28.01.2028",
        "+4915123456787",
        "2027010212345678903",
        "114-3941689-8772232",
        "4111111111111112",
        "The gate's security code is 1234",
        "Call +86 138 0013 8000",
    ],
)
def test_other_numbers_stay(text):
    assert mask_cards(text) == text


@given(st.text("0123456789", min_size=14, max_size=14), st.sampled_from(["", " ", "-"]))
def test_any_visa_number_is_masked_however_it_is_grouped(middle, gap):
    numbers = [f"4{middle}{last}" for last in range(10)]
    written = [gap.join(each[at : at + 4] for at in range(0, 16, 4)) for each in numbers]
    assert sum("[card ending" in mask_cards(f"Use {each} please") for each in written) == 1


def test_known_ids_stay_and_a_card_beside_them_does_not():
    known = {"5555555555554444", "4012", "4013", "4014", "4029", "4242"}
    for ids in "5555555555554444", "4012 4013 4014 4029":
        assert "card" in mask_cards(ids)
        assert mask_cards(f"{ids}, 4111111111111111", known) == f"{ids}, {CARD}"
    assert mask_cards("4008 4111 1111 1111 1111", {"4008"}) == f"4008 {CARD}"
    assert mask_cards("4242 4242 4242 4242", known) == "[card ending 4242]"


@given(st.lists(st.integers(1000, 9999), max_size=4), st.lists(st.integers(1000, 9999), max_size=2))
def test_no_number_beside_a_card_leaves_part_of_it(before, after):
    masked = mask_cards(" ".join(map(str, [*before, "4539 5787 6362 1486", *after])))
    assert not {"4539", "5787", "6362"} & (set(masked.split()) - set(map(str, before + after)))


@pytest.mark.parametrize(
    ("result", "is_masked"),
    [
        ({"order_id": "N"}, False),
        ({"orders": [{"id": "N"}]}, False),
        ({"tracking_number": "N"}, False),
        ({"pedido": "N"}, False),
        ({"url": "https://example.com/variants/N"}, False),
        ({"card": {"id": "N"}}, True),
        ({"tarjeta": "N"}, True),
        ({"number": "N", "cvv": "737"}, True),
        ({"reference": "Paid with\nN"}, True),
        ({"saved": {"N": "Visa"}}, True),
        (["N"], True),
    ],
)
@pytest.mark.parametrize("as_number", [False, True])
def test_a_result_keeps_its_ids_and_loses_its_cards(result, is_masked, as_number):
    text = json.dumps(result).replace(': "N"', ": N" if as_number else ': "N"')
    masked = mask_result(text.replace("N", "4111111111111111"), (), {"pedido"})
    assert json.loads(masked) and "737" not in masked
    assert ("4111" not in masked) == is_masked == (CARD in masked)
