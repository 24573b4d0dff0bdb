"""One spelling for the many ways to write an answer. Text in, text out."""

import re
import unicodedata

ORDER = r"<|>|\\(?:le|ge|ne)(?![a-z])"

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ", "0123456789+-n")
_SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉ₙ", "0123456789n")
_COMMANDS = {
    "×": "cdot", "·": "cdot", "⋅": "cdot", "∗": "cdot", "÷": "div", "±": "pm", "∓": "mp", "≤": "le",
    "⩽": "le", "≥": "ge", "⩾": "ge", "≠": "ne", "≈": "approx", "∞": "infty", "∪": "cup", "∩": "cap",
    "∈": "in", "∅": "emptyset", "√": "sqrt", "∛": "sqrt[3]", "∀": "forall", "∃": "exists", "π": "pi",
    "α": "alpha", "β": "beta", "γ": "gamma", "θ": "theta", "λ": "lambda", "μ": "mu", "ρ": "rho",
    "φ": "phi", "ω": "omega", "ℝ": "mathbb{R}", "ℤ": "mathbb{Z}", "ℕ": "mathbb{N}", "∠": "angle",
}  # fmt: skip
_SIGNS = str.maketrans(
    {sign: f"\\{command} " for sign, command in _COMMANDS.items()}
    | dict.fromkeys("−–—‐‑﹣", "-")
    | dict.fromkeys("€£¥₹\u200b\ufeff`", "")
    | {"º": "°", "⁄": "/", "∕": "/", "、": ",", "。": "."}
)
_SYNONYMS = {
    "dfrac": "frac", "tfrac": "frac", "cfrac": "frac", "dbinom": "binom", "tbinom": "binom", "times": "cdot",
    "leq": "le", "leqslant": "le", "geq": "ge", "geqslant": "ge", "neq": "ne", "varnothing": "emptyset",
    "lbrace": "{", "rbrace": "}", "backslash": "setminus", "ldots": "dots", "cdots": "dots", "varphi": "phi",
}  # fmt: skip
_FUNCTIONS = r"sqrt|pi|(?:arc)?(?:sin|cos|tan|cot)|csc|ln|log|exp"
_TEXT = re.compile(
    r"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it)|mbox|operatorname)\s*\{((?:[^{}]|\^\{-?\d\})*)\}"
)
_LETTER_UNITS = {"m": "meters", "g": "grams", "s": "seconds", "h": "hours", "L": "liters", "N": "newtons"}
_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"<sup>([^<]*)</sup>", r"^{\1}"),
        (r"<sub>([^<]*)</sub>", r"_{\1}"),
        (r"(?<=[\w)])\*\*(?=[\w(-])|(?<=[\w)]) \*\* (?=[\w(-])", "^"),
        (r"\*\*|\\?\$|(?<!\\)\\[()\[\]]|\\(?:display|text)style|\\(?:boxed|fbox)(?![a-z])", ""),
        (r"\\underline(?![a-z])|\\(?:text)?color ?\{\w+\}", ""),
        (r"\\(?:left|right|[bB]igg?[lr]?)(?![a-zA-Z])\.?", ""),
        (r"(?<=\d)(?:\{,\}|,\\! ?|\\,)(?=\d{3}(?!\d))", ""),
        (r"\\!", ""),
        (r"(?<!\\)\\[,;: ]|\\q?quad|~", " "),
        (r"\^ ?(?:\{ ?\\(?:text)?circ ?\}|\\(?:text)?circ)|\\(?:text)?degree| ?\bdeg(?:rees?)?\b", "°"),
        (r"\\%| ?\bper ?cent\b", "%"),
        (r"<=", r"\\le "),
        (r">=", r"\\ge "),
        (r"\\lt(?![a-z])", "<"),
        (r"\\gt(?![a-z])", ">"),
        (r"\\not ?=| != ", r"\\ne "),
        (r"\*", r"\\cdot "),
        (r"(?<![\\a-zA-Z])(?i:inf(?:inity)?)\b", r"\\infty "),
        (r"\+ ?\\infty", r"\\infty"),
        (r"(?i:\b(?:all )?real numbers\b|\ball reals\b)|\\mathbb R", r"\\mathbb{R}"),
        (r"(?i:^\s*(?:no (?:real )?solutions?|(?:the )?empty set)\s*$)|\\\{ ?\\\}", r"\\emptyset"),
        (rf"(?<![\\a-zA-Z])({_FUNCTIONS})(?![a-zA-Z])(?! [a-z]{{3}})", r"\\\1"),
        (r"\b([ap])\. ?m\b\.?", r"\1m"),
        (r"\.(?= ?[)\]])", ""),
        (r"\s+", " "),
        # With no space before it, "5m/s" may be a formula.
        (r"(?<=[\d}]) m ?/ ?(?=[sh]\b)", " meters/"),
        (r"(?<![a-z])(km|cm|mm|meters|ft|mi) ?/ ?s\b", r"\1 per second"),
        (r"(?<![a-z])(km|cm|mm|meters|ft|mi) ?/ ?h\b", r"\1 per hour"),
    ]
]
# A command written into JSON or Python with one backslash: "\frac" arrives as a form feed and "rac".
_MANGLED = re.compile(r"[\a\b\f\v](?=[a-z])|\t(?=ext|imes|heta|an\b|frac|riangle)|\r(?=ight|ho\b)|\n(?=eq\b)")
_LEAD = re.compile(r"(?i)^(?:(?:so|thus|therefore),? )?(?:the )?(?:final )?answer(?: is:?|:) ?")
_GROUPED = re.compile(r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})+(?!\d|,\d)")
_TOKEN = re.compile(r"\\begin|\\end|\\langle|\\rangle|\\[{}]|\\\\|[(\[{}\])]")
_OPENERS = {"(", "[", "{", r"\{", r"\begin", r"\langle"}


def normalize(text: str) -> str:
    """Drop decoration (`$`, bold, `\\left`, `\\text`) and spell Unicode signs and synonyms one way."""
    text = _MANGLED.sub(lambda m: "\\" + "abtnvfr"[ord(m[0]) - 7], text)
    if not text.isascii():
        text = re.sub("[⁰¹²³⁴-⁹⁺⁻ⁿ]+", lambda m: f"^{{{m[0].translate(_SUPERSCRIPTS)}}}", text)
        text = re.sub("[₀-₉ₙ]+", lambda m: f"_{{{m[0].translate(_SUBSCRIPTS)}}}", text)
        text = re.sub("[¼-¾⅐-⅞]", lambda m: " " + unicodedata.normalize("NFKC", m[0]), text)
        text = re.sub(r"√ ?(\d+(?:\.\d+)?)", r"√{\1}", text)
        text = unicodedata.normalize("NFKC", text.translate(_SIGNS))
    text = re.sub(r"""^(["']|\*{1,3}|__)(.+)\1$""", r"\2", " ".join(text.split()))
    if "\\" in text:
        if r"\begin" not in text:
            text = re.sub(r"\\\\(?=[a-zA-Z]{2})", r"\\", text)
        text = re.sub(r"\\([a-zA-Z]+)", lambda m: "\\" + _SYNONYMS.get(m[1], m[1]), text)
        for _ in range(2):
            text = _TEXT.sub(_unwrap, text)
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    text = _LEAD.sub("", text.strip()).rstrip(". ")
    while (inner := inside(text, "{", "}")) is not None:
        text = inner
    return text


def _unwrap(match: re.Match[str]) -> str:
    word = match[1].replace("~", " ").strip()
    follows_value = match.string[: match.start()].rstrip("\\,; ~")[-1:] in set("0123456789}")
    return f" {_LETTER_UNITS.get(word, word) if follows_value else word} "


def join_thousands(text: str) -> str:
    """`1,200` becomes `1200`, except between brackets, where commas part coordinates."""

    def join(match: re.Match[str]) -> str:
        before = text[: match.start()]
        depth = sum(before.count(a) - before.count(b) for a, b in ("()", "[]", (r"\{", r"\}")))
        return match[0] if depth > 0 else match[0].replace(",", "")

    return _GROUPED.sub(join, text)


def compact(text: str) -> str:
    """The text without spaces that mean nothing. `4 7` stays apart from `47`."""
    return re.sub(r"(?<!\d) | (?!\d)", "", re.sub(r"([_^])\{(\w)\}", r"\1\2 ", text).strip())


def split(text: str, separator: str) -> list[str]:
    """Parts and separators in turn, cut where the pattern matches outside all brackets."""
    parts, start, depth = [], 0, 0
    for match in re.finditer(f"(?P<cut>{separator})|{_TOKEN.pattern}", text):
        if match["cut"] is not None:
            if depth == 0:
                parts += [text[start : match.start()].strip(), match[0].strip()]
                start = match.end()
        elif match[0] != "\\\\":
            depth += 1 if match[0] in _OPENERS else -1
    return [*parts, text[start:].strip()]


def inside(text: str, opener: str | tuple[str, ...], closer: str | tuple[str, ...]) -> str | None:
    """What lies between a first and a last bracket that belong together."""
    if not (text.startswith(opener) and text.endswith(closer)):
        return None
    depth, start = 0, 0
    for match in _TOKEN.finditer(text):
        if match[0] != "\\\\":
            start = start or match.end()
            depth += 1 if match[0] in _OPENERS else -1
            if depth == 0:
                return text[start : match.start()].strip() if match.end() == len(text) else None
    return None
