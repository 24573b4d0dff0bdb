"""Plain numbers with their units, read and compared exactly, without sympy."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

_UNIT_NAMES = (
    "mm millimeter millimetre|cm centimeter centimetre|meter metre|km kilometer kilometre|in inch inche|"
    "ft foot feet|yd yard|mi mile|mg milligram|gram|kg kilogram|lb pound|oz ounce|ml milliliter|liter litre|"
    "sec second|min minute|hr hour|day|week|month|yr year|sq square|cu cubic|am|pm|mph|dm|usd dollar|cent|"
    "increase increased more gain profit|decrease decreased less fewer loss|north|south|east|west"
)
_UNITS = {name: names.split()[0] for names in _UNIT_NAMES.split("|") for name in names.split()}
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve"
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
# English words that change, deny or hedge a value. One of them beside a number is never dropped as a unit.
HEDGES = re.compile(
    r"over|under|above|below|than|least|most|up|between|or|nor|not?|never|neither|either|\w+n't|cannot|except|"
    r"but|unless|if|maybe|perhaps|possibly|probably|wrong|incorrect|false|any|anything|everything|multiple|"
    r"upward|onward|beyond|exceed(?:s|ing)?|ish|dozen|(?:hundred|thousand|\w+illion)s?|grand|lakh|crore"
)
_MEANINGFUL = re.compile(
    rf"{HEDGES.pattern}|{_SMALL.replace(' ', '|')}|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|"
    r"half|halve|third|fourth|fifth|sixth|eighth|\w+(?:[^o]nth|dth|fold)|twice|thrice|doubled?|tripled?|squared|"
    r"cubed|root|factorial|plus|minus|negative|divided|mod|modulo|odd|even|power|reciprocal|inverse|opposite"
)
_SYMBOL = re.compile(
    r"[pnμmckMGT]?(?:[mgsAKNJWVCFHTLΩ]|Hz|Pa|eV|mol|pc|yr|cal|Wb|bar)|h|Å|AU|atm|ergs?|dyn|rad|sr|[Mm]_\{?\\odot\}?"
)
_SYMBOLS = {"m": "meter", "g": "gram", "s": "sec", "h": "hr", "L": "liter", "N": "newton", "J": "joule"}
_FILLER = frozenset(["a", "an", "the", "is", "are", "of", "to", "by", "at", "on", "for", "he", "it", "be"])
# Many scripts write vowels as marks, which `\w` leaves out.
_LETTER = (
    r"(?:[^\W\d_]|(?!\d)[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u0eff\u200c\u200d])"
)
WORD = rf"(?>(?>{_LETTER})+)(?:['’-](?>(?>{_LETTER})+))?"
_TRAILING = re.compile(rf"(?:(?<=[\d)}}°])|[ /]+)\(?({WORD})\.?(?: ?\^\{{?[23]\}}?)?\)?$")
_LEADING = re.compile(rf"({WORD})[,:]? +(?![-+] |[=<>^_+/]|\\(?:le|ge|ne|in|cdot|approx)\b)")
_DECIMAL = r"(?:\d++(?:\.\d*+)?|\.\d++)"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<digits>{_DECIMAL})"
    r"(?:[eE](?P<e>[-+]?\d{1,3})| ?\\cdot ?10 ?\^ ?\{?(?P<ten>[-+]?\d{1,3})\}?"
    rf"| (?P<scale>{'|'.join(_SCALES)}))?"
    r"|(?P<head>\d*\.\d*)\\(?:overline|bar|dot)\{?(?P<cycle>\d+)\}?"
    rf"|(?:(?P<whole>\d+) )?(?P<top>{_DECIMAL}) ?/ ?(?P<bottom>-?{_DECIMAL}))"
)
_MEASURED = re.compile(
    r"(-?[\d.]+(?P<power>[eE][-+]?\d+| ?\\cdot ?10 ?\^ ?\{?[-+]?\d+\}?)?)(?: |(?<=\}))(\D.*)"
)
_UNIT_JOINT = re.compile(r"(?:[ /()]|\\cdot|\^ ?\{? ?-?\d ?\}?)+")
_FRACTION = re.compile(r" ?\\frac ?(?:\{ ?(-?[\d.]+) ?\}|(\d)) ?(?:\{ ?(-?[\d.]+) ?\}|(\d))$")


class Quantity(NamedTuple):
    """A value's text, apart from its `%` or `°` mark and the words around it."""

    text: str
    mark: str
    words: frozenset[str]
    """In one spelling for each unit."""
    written: tuple[str, ...] = ()
    """The words as they were written, but for the symbols of units."""


def is_word(text: str) -> bool:
    """Whether letters read as a word or a unit, and not as a product such as `xy` or `abc`."""
    text = text.lower()
    if _stem(text) in _UNITS or not text.isascii():
        return True
    return len(text) > 2 and text not in "abcdefghijklmnopqrstuvwxyz" and bool(re.search("[aeiou]|.y$", text))


def is_common(word: str) -> bool:
    """Whether the word is a unit or a filler that needs no dictionary."""
    return _stem(word.lower()) in _UNITS or word.lower() in _FILLER or word == "per"


def quantity(text: str, *, symbols: bool = False) -> Quantity:
    """Take units and harmless words off both ends of a value.

    With `symbols`, `5 m` is five metres and no product. After scientific notation it always is.
    """
    if (
        (match := _MEASURED.fullmatch(text))
        and (symbols or match["power"])
        and (measured := _measured(match))
    ):
        return measured
    words: list[str] = []
    core = text
    while (match := _TRAILING.search(core)) and len(words) < 12:
        is_label = re.fullmatch(r" \([A-Z]\)", match[0])
        is_link = symbols and words and re.fullmatch(r" (?:[aeiou][a-z]|[a-z][aeiou])", match[0])  # "al día"
        may_go = is_label or _harmless(match[1]) or (is_link and not is_qualified(match[1]))
        if not may_go or match[0].count("(") != match[0].count(")"):
            break
        words.append(match[1])
        core = core[: match.start()].rstrip()
    if not any(map(is_word, words)) or core.endswith(("\\", "+", "-", "=")):
        core, words = text, []
    lead: list[str] = []
    rest = core
    while (match := _LEADING.match(rest)) and len(lead) < 12:
        is_name = match[1].isupper() and _LEADING.match(rest, match.end())
        if not (is_name or _harmless(match[1])):
            break
        lead.append(match[1])
        rest = rest[match.end() :]
    if any(map(is_word, lead)) and lead[-2:] not in (["square", "of"], ["cube", "of"]):
        core, words = rest, words + lead
    if not re.search(r"[\d\\]", core):
        return Quantity(text, "", frozenset())
    core = re.sub(r"° ?[CF]$|(?<=\d)(?:st|nd|rd|th|\^\{ ?(?:st|nd|rd|th) ?\})$", "", core)
    mark = core[-1] if core[-1:] in ("%", "°") and core.count(core[-1]) == 1 else ""
    return Quantity(core.removesuffix(mark).strip(), mark, _spelled_one_way(words), tuple(words))


def _measured(match: re.Match[str]) -> Quantity | None:
    """A number with a unit made of symbols, such as `kg m^{-3}` or `ergs/s`."""
    unit = re.sub(r"\\mu ?", "μ", match[3]).replace(r"\Omega", "Ω").replace(r"\AA", "Å")
    first, *rest = _UNIT_JOINT.split(unit)
    words = [word for word in (first, *rest) if word and not _SYMBOL.fullmatch(word)]
    symbols = [word for word in (first, *rest) if _SYMBOL.fullmatch(word)]
    if not first or not symbols or not all(re.fullmatch(WORD, word) and _harmless(word) for word in words):
        return None
    if unit in ("K", "M", "T") and not match["power"]:
        return None  # These also stand for thousands, millions and trillions.
    names = _spelled_one_way(words) | {_SYMBOLS.get(symbol, _stem(symbol)) for symbol in symbols}
    return Quantity(match[1], "", names, tuple(words))


def _spelled_one_way(words: list[str]) -> frozenset[str]:
    stems = {_stem(word.lower()) for word in words if word.lower() not in _FILLER}
    return frozenset(_UNITS.get(stem, stem) for stem in stems)


def _stem(word: str) -> str:
    return word if word in _UNITS else word.removesuffix("s")


def _harmless(word: str) -> bool:
    parts = word.lower().replace("’", "'").split("-")
    if any(_MEANINGFUL.fullmatch(part) or _MEANINGFUL.fullmatch(part.removesuffix("s")) for part in parts):
        return False
    return is_word(word) or word.lower() in _FILLER


def is_qualified(text: str) -> bool:
    """Whether words deny or change the value. As a product of letters, `more than 0` would be 0."""
    words = re.findall(r"(?<![\\a-zA-Z_{])[a-zA-Z']{2,}", text)
    return any(_MEANINGFUL.fullmatch(word.lower()) for word in words)


def words_agree(gold: Quantity, answer: Quantity) -> bool:
    """Units may be left out, but `5 cm` is not `5 km`, nor `5%` `5°`."""
    if gold.mark and answer.mark and gold.mark != answer.mark:
        return False
    if gold.words <= answer.words or answer.words <= gold.words:
        return True
    differing = gold.words ^ answer.words
    return bool(gold.words & answer.words) and not any(w in _UNITS or _SYMBOL.fullmatch(w) for w in differing)


def number(text: str) -> Fraction | None:
    """The exact value of an integer, decimal, fraction, mixed number or scientific notation."""
    if text.lower() in (small := _SMALL.split()):
        return Fraction(small.index(text.lower()))
    if re.fullmatch(r"-?[1-9]\d{0,2}(?: \d{3})+(?:\.\d+)?", text):
        text = text.replace(" ", "")
    text = _FRACTION.sub(lambda m: f" {m[1] or m[2]}/{m[3] or m[4]}", text).strip()
    match = _NUMBER.fullmatch(text)
    if not match:
        return None
    if match["digits"]:
        value = _exact(match["digits"]) * Fraction(10) ** int(match["e"] or match["ten"] or 0)
        value *= _SCALES.get(match["scale"], 1)
    elif match["cycle"]:
        shift = 10 ** len(match["head"].partition(".")[2]) * (10 ** len(match["cycle"]) - 1)
        value = _exact(f"0{match['head']}") + _exact(match["cycle"]) / shift
    elif bottom := _exact(match["bottom"]):
        value = _exact(match["whole"] or "0") + _exact(match["top"]) / bottom
    else:
        return None
    return -value if match["sign"] == "-" else value


def _exact(digits: str) -> Fraction:
    return Fraction(Decimal(digits))


def terminates(value: Fraction) -> bool:
    """Whether a decimal can write the value exactly."""
    return pow(10, value.denominator.bit_length(), value.denominator) == 0


def rounds_to(value: Fraction, decimal: str, *, is_gold: bool, mark: str = "") -> bool:
    """Whether a decimal is a correct rounding, and long enough to stand for a value that has no end."""
    match = re.fullmatch(r"-?(\d*)\.(\d+)", decimal)
    places, figures = (2, 3) if is_gold else (2 if mark == "%" else 4, 4)
    if not match or len(match[2]) < places or len((match[1] + match[2]).lstrip("0")) < figures:
        return False
    # Past 15 figures the last digits are a float's noise.
    slack = max(Fraction(1, 2 * 10 ** len(match[2])), abs(value) / 10**15)
    return abs(value - _exact(decimal)) <= slack


def same_number(gold: Quantity, answer: Quantity) -> bool | None:
    """Compare two plain numbers. None when either is something else."""
    expected, given = number(gold.text), number(answer.text)
    if expected is None or given is None:
        return None
    in_radians = {"rad", "radian"} & (gold.words | answer.words)
    if not words_agree(gold, answer) or (in_radians and "°" in (gold.mark, answer.mark) and expected):
        return False
    if expected == given:
        return True
    if gold.mark != answer.mark and "%" in (gold.mark, answer.mark):
        if gold.mark:
            given *= 100
        else:
            expected *= 100
    return (
        expected == given
        or (not terminates(expected) and rounds_to(expected, answer.text, is_gold=False, mark=answer.mark))
        or (not terminates(given) and rounds_to(given, gold.text, is_gold=True))
    )
