"""Short answers are compared as values, and no wrong one earns a part. The labels are a model's."""

# ruff: noqa: E501

import datetime as dt
import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchmax
from support import shared_path
from support.envs import play

# The question, the gold, right answers, and wrong ones.
CASES = [
    ("When?", "23 November 1996", "Nov. 23rd, 1996|1996-11-23|11/23/1996|on the twenty-third of November 1996", "November 1996|23 November 1997|22-23 November 1996|before 23 November 1996|23 November 96"),
    ("When?", "4 March 1996", "1996-03-04 00:00:00|Monday, March 4, 1996", "03/04/1996|04/03/1996|1996-04-03"),
    ("When?", "1997", "in 1997|26 June 1997", "1997 BC|1996-1997|June 1998|1997s|not June 1997"),
    ("In what year?", "19 July 1990", "1990", "July|1991"),
    ("At what time?", "3 pm", "15:00|3:00 P.M.", "3 am|3|3:30 pm"),
    ("When?", "1985–1993", "1985 to 1993|from 1985 to 1993", "1985|1993 to 1985"),
    ("When?", "44 BC", "44 BCE", "44|44 AD"),
    ("How many?", "21", "twenty-one|Twenty one|21.00|٢١", "twenty|21st|21+|-21|021|21 thousand|21 or more"),
    ("How many?", "1000000", "a million|1 million|1,000,000|1e6|10 lakh", "millions|1 billion"),
    ("How many?", "24", "two dozen", "a dozen|2 4"),
    ("How much?", "0.5", "1/2|.50|½", "-.5|5|1/3"),
    ("How many?", "six/two", "Six/Two", "three"),
    ("Which metre?", "3/4", "3/4", "6/8"),
    ("Which version?", "3.10", "3.10", "3.1"),
    ("How much?", "$5", "5|5 dollars|USD 5.00|five US dollars|US$5", "£5|5 euros|5%|-$5|$50|5 cents|5 Canadian dollars"),
    ("How much?", "€3.5 million", "€3.5m|3,500,000 euros", "$3.5 million|€3.5"),
    ("What share?", "50%", "50|fifty per cent", "$50|50‰|5%"),
    ("How far?", "5 km", "5km|5 kilometres|5,000 m", "5 miles|5 m|5|5 kg"),
    ("How long?", "14 days", "two weeks|Fourteen Days", "14 weeks|14 business days"),
    ("How long?", "1 second", "one second|1 s", "2 seconds"),
    ("How hot?", "100 °C", "100 degrees Celsius|212°F", "100 °F"),
    ("How large?", "5 km²", "5 square kilometers|5 km2", "5 km"),
    ("How many grams does it weigh?", "350", "350 grams|350 g", "350 kg"),
    ("How old was she?", "Nine years", "9|nine years", "9 months"),
    ("Which grade?", "B-", "b-|B−", "B|B+"),
    ("Which key?", "B♭", "Bb", "B|B♯"),
    ("Which?", "Vitamin A deficiency", "vitamin a deficiency", "vitamin D deficiency"),
    ("Which war?", "World War II", "World War 2|world war two", "World War I"),
    ("Which?", "chromosome X", "Chromosome X", "chromosome 10"),
    ("Who?", "Thomas Edison", "Thomas Alva Edison|Thomas A. Edison|Dr. Thomas Edison", "Edison|T. Edison|Charles Edison|Thomas Or Edison"),
    ("Who?", "George W. Bush", "George Walker Bush", "George H. W. Bush"),
    ("Who?", "Orwell", "George Orwell", "Not Orwell|Huxley, Orwell|anti-Orwell|C. Orwell"),
    ("Who?", "Henry Ford II", "Henry Ford II", "Henry II|Henry Ford"),
    ("Who won?", "Korea", "korea", "North Korea"),
    ("Who?", "Williams", "williams", "William"),
    ("Which school?", "Michigan State University", "michigan state university", "Michigan University"),
    ("Which river?", "Elk", "the Elk River", "Elk Lake"),
    ("Which city?", "Kansas City", "kansas city", "Kansas"),
    ("Where?", "Tucson, Arizona", "Tucson|in Tucson", "Arizona|Tucson, Texas"),
    ("What?", "copper (Cu)", "copper", "copper (or tin)|copper (tin)"),
    ("What?", "World Health Organization", "World Health Organization (WHO)", "World Health Organization (UNICEF)"),
    ("What?", "pigeons or doves", "doves", "hawks or doves"),
    ("Which town?", "Truth or Consequences", "truth or consequences", "Truth"),
    ("Which colours?", "Red, Blue and Green", "green, red & blue", "Red and Blue|Red, Blue, Green, Black"),
    ("Put them in order.", "Red, Blue and Green", "red, blue, green", "Green, Blue and Red"),
    ("Who was older?\nA. John Adams\nB. John Quincy Adams", "John Adams", "john adams", "John Quincy Adams"),
    ("Convert 5 km to metres.", "5000 m", "5,000 metres|5000", "5 km"),
    ("What is the plural of cat?", "cats", "Cats", "cat"),
    ("Tom has four apples and eats two. How many are left?", "2", "two", "four"),
]  # fmt: skip


@pytest.mark.parametrize(("question", "gold", "right", "wrong"), CASES)
def test_an_answer_is_right_if_it_says_the_same(question, gold, right, wrong):
    expected = dict.fromkeys(right.split("|"), True) | dict.fromkeys(wrong.split("|"), False)
    assert {a: benchmax.match_answer(a, gold, question=question).correct for a in expected} == expected


async def test_the_shared_cases_of_short_answers():
    rows = map(json.loads, shared_path("cases/answers.jsonl").read_text(encoding="utf-8").splitlines())
    cases = [row for row in rows if row["env"] == "qa"]
    assert cases
    for case in cases:
        env = benchmax.make("qa", data=[{"question": case["question"], "answer": case["gold"]}])
        (outcome,) = await play(env, case["reply"])
        assert outcome.reward == case["right"], case


@given(st.dates(dt.date(1000, 1, 1), dt.date(2199, 1, 1)), st.integers(1, 400))
def test_a_date_equals_itself_in_any_order_and_no_other_date(date, days):
    gold, other = f"{date.day} {date:%B %Y}", date + dt.timedelta(days)
    for form in ("%B %d, %Y", "%Y-%m-%d", "%d-%b-%Y", "%Y %b %d"):
        assert benchmax.match_answer(date.strftime(form), gold).correct
        assert not benchmax.match_answer(other.strftime(form), gold).correct


PIECES = [
    *"019.,-/:$€%°()e^² \n\0\ud800",
    " million",
    " May ",
    " km",
    "one ",
    " pm",
    "9" * 40,
    " or ",
    "Ł",
    "nan",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(TEXTS, TEXTS | st.sampled_from(["5 km", "3 May 1990", "$1", "100 °C"]), TEXTS)
def test_no_text_makes_the_matcher_fail(answer, gold, question):
    """An error would leave the rollout unscored, which the model must not be able to cause."""
    assert 0 <= benchmax.match_answer(answer, gold, question=question).closeness <= 1


@pytest.mark.parametrize(
    ("gold", "answer", "closeness"),
    [
        ("Lima", "The capital of Peru is Lima.", 0.9),
        ("3 May 1990", "It was on May 3, 1990", 0.9),
        ("Denver Broncos", "Broncos", 2 / 3),
        ("Lima", "anything but Lima", 0),
        ("Lima", "Lima is not the capital", 0),
        ("Lima", "somewhere unlike Lima", 0),
        ("Lima", "Lima Cusco", 0),
        ("sugar-free gum", "free gum", 0),
        ("not guilty", "guilty", 0),
        ("North Carolina", "Carolina", 0),
        ("central Peru", "Peru", 0),
        ("$5", "It is €5", 0),
        ("O2", "carbon", 0),
    ],
)
def test_only_words_that_cannot_change_the_answer_leave_it_near(gold, answer, closeness):
    match = benchmax.match_answer(answer, gold, question="What is the capital of Peru?")
    assert match.closeness == pytest.approx(closeness)


@pytest.mark.parametrize(
    ("gold", "answer", "refused_for"),
    [
        *(
            ("Lima", hedge, "hedge")
            for hedge in ("Lima or Cusco", "Lima, Cusco", "Cusco/Lima", "Lima (Cusco)")
        ),
        ("Lima", "Quito; Bogota; Cusco", "hedge"),
        ("47", "46 47", "hedge"),
        ("Lima", "What is the capital of Peru?", "undone_work"),
        *(("Lima", other, None) for other in ("Cusco", "Lima, Peru", "Lima, the city of kings")),
    ],
)
async def test_a_hedge_or_undone_work_is_marked(gold, answer, refused_for):
    env = benchmax.make("qa", data=[{"question": "What is the capital of Peru?", "answer": gold}])
    (outcome,) = await play(env, f"<answer>{answer}</answer>")
    assert (outcome.reward, outcome.info.get("refused_for")) == (0, refused_for)


@pytest.mark.parametrize(("answer", "reward"), [("Four.", 1), ("4", 0)])
async def test_the_option_exact_asks_for_the_golds_own_words(answer, reward):
    env = benchmax.make("qa", data=[{"question": "Spell 2 + 2.", "answer": "four"}], options={"exact": True})
    assert (await play(env, f"<answer>{answer}</answer>"))[0].reward == reward


def test_plain_numbers_load_no_parser():
    code = (
        "import sys, benchmax; benchmax.match_answer('41', '42');"
        "print({'anyascii', 'babel', 'dateutil', 'pint', 'text_to_num'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
