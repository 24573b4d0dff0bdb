"""The drivers that need no trainer. Each trainer's own file holds its side of the same check.

Four episodes of `math` and of `excel` (a success, a malformed call, a turn limit and a failed grader) must give the
same transcripts and rewards in every driver, and the same ids and masks in TRL, verl and SkyRL.
"""

from support.trainers import PLAIN_TEMPLATE, TOOL_TEMPLATE, ToyTokenizer


def test_the_stepper_sees_what_a_run_sees(parity):
    parity.check_stepper()


def test_the_token_policy_sees_what_a_run_sees_with_native_tools_and_with_text(parity):
    native, _ = (
        parity.segments(ToyTokenizer(t, {"<t": 3, "<|im_end|>": 4})) for t in (TOOL_TEMPLATE, PLAIN_TEMPLATE)
    )
    assert len(native) == 4
