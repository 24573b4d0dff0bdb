"""How far an expression is from finished, measured on its tree as written. Workers only.

`pending_steps` counts steps that no finished answer has. Each of `MEASURES` is one kind of work that a question may
ask for, such as expanding or factoring, and is lower once that work is done.
"""

import re
from collections.abc import Callable, Iterator

import sympy

from benchmax_math._effort import unreduced
from benchmax_math._expressions import Expr, as_written, evaluated
from benchmax_math._quantities import number

# What the parser works out or drops as it reads.
_LOST_STEPS = re.compile(
    r"(?<![\d.^_/])(?<!\^\{)1 ?(?:\\cdot(?! ?10 ?\^)|\()|\\cdot ?\(?1\)?(?![\d./])|\^ ?(?:\{ ?[01] ?\}|[01](?![\d.]))"
    r"|- ?- ?\d|\\binom ?\{\d+\} ?\{\d+\}"
)

# The parser is given these as sums.
_MIXED_NUMBER = re.compile(r"(?<![\d.^_])\d+ ?(?:\\frac\{\d+\}\{\d+\}|° ?\d+ ?')")


def pending_steps(text: str) -> int:
    """Steps that change nothing or are plain arithmetic: `x + 0`, `2x + 3x`, `2 \\cdot 3`, `\\sqrt{16}`."""
    if number(text) is not None or (tree := as_written(text)) is None:
        return 0
    return len(_LOST_STEPS.findall(text)) + sum(map(_steps, _nodes(tree))) - len(_MIXED_NUMBER.findall(text))


def _nodes(tree: Expr) -> Iterator[Expr]:
    """Every part of the tree. A product within a product is not a part of its own, nor a sum within a sum."""
    yield tree
    if tree.is_Mul:
        parts = [factor for side in _fraction(tree) for factor in side]
    else:
        parts = _terms(tree) if tree.is_Add else tree.args
    for part in parts:
        yield from _nodes(part)


def _terms(tree: Expr) -> list[Expr]:
    return [term for part in tree.args for term in _terms(part)] if tree.is_Add else [tree]


def _fraction(tree: Expr) -> tuple[list[Expr], list[Expr]]:
    """The factors above and below the line, without signs."""
    top, bottom = [], []
    if tree.is_Mul:
        for above, below in map(_fraction, tree.args):
            top += above
            bottom += below
    elif tree.is_Pow and tree.exp == -1:
        bottom, top = _fraction(tree.base)
    elif tree.is_Rational:
        top, bottom = ([sympy.Integer(abs(part))] if abs(part) != 1 else [] for part in (tree.p, tree.q))
    else:
        top = [tree]
    return top, bottom


def _base(factor: Expr) -> Expr:
    return factor.base if factor.is_Pow and factor.exp.is_Integer else factor


def _is_number(tree: Expr) -> bool:
    return bool(evaluated(tree).is_Rational)


def _steps(node: Expr) -> int:
    if node.is_Add:
        terms = [evaluated(term) for term in _terms(node)]
        return len(terms) - len({term.as_coeff_Mul()[1] for term in terms if term != 0})
    if node.is_Mul:
        top, bottom = _fraction(node)
        numbers = sum(max(sum(factor.is_Integer for factor in side) - 1, 0) for side in (top, bottom))
        above, below = ([_base(f) for f in side if not _is_number(f)] for side in (top, bottom))
        # A bracket may be written twice in place of its square.
        repeats = sum(len(b) - len(set(b)) for b in ([f for f in s if not f.is_Add] for s in (above, below)))
        return int(numbers + repeats + len(set(above) & set(below)) + (0 in top))
    if node.is_Pow and node.exp.is_Integer:
        return int(node.base == 1 or (node.base == sympy.Symbol("i") and node.exp.p > 1))
    return int(bool(node.args) and _is_number(node))


def _unexpanded(tree: Expr) -> int:
    """Brackets left to multiply out. A sum over a plain number, such as `(x + 1)/2`, is as good as expanded."""
    count = 0
    for node in _nodes(tree):
        if node.is_Mul:
            top, _ = _fraction(node)
            count += len(top) > 1 and any(factor.is_Add for factor in top)
        elif node.is_Pow and node.exp.is_Integer and node.exp > 1:
            count += node.base.is_Add
    return count


def _uncollected(tree: Expr) -> int:
    """Terms that would merge with others once the brackets were gone."""
    count = 0
    for node in _nodes(tree):
        if node.is_Add:
            parts = [part for term in _terms(node) for part in sympy.Add.make_args(evaluated(term).expand())]
            count += len(parts) - len({part.as_coeff_Mul()[1] for part in parts})
    return count


def _unfactored(tree: Expr) -> int:
    """Factors that are still hidden in sums."""
    count = 0
    for factor in map(_base, _fraction(tree)[0]):
        value = evaluated(factor)
        if factor.is_Add and value.free_symbols and value.is_polynomial():
            content, parts = sympy.factor_list(value)
            count += sum(power for _, power in parts) - 1 + (abs(content.as_numer_denom()[0]) != 1)
    return count


def _quotients(tree: Expr) -> Iterator[tuple[Expr, Expr]]:
    """The numerator and denominator of each fraction."""
    for node in _nodes(tree):
        top, bottom = _fraction(node) if node.is_Mul or node.is_Pow else ([], [])
        if bottom:
            yield sympy.Mul(*map(evaluated, top)), sympy.Mul(*map(evaluated, bottom))


def _cancellable(tree: Expr) -> int:
    return sum(sympy.gcd(top.expand(), bottom.expand()) not in (1, -1) for top, bottom in _quotients(tree))


def _algebraic_fractions(tree: Expr) -> int:
    return sum(not bottom.is_Rational for _, bottom in _quotients(tree))


def _degree(value: Expr) -> int:
    is_polynomial = value.free_symbols and value.is_polynomial()
    return int(sympy.total_degree(value, *value.free_symbols)) if is_polynomial else 0


def _improper_fractions(tree: Expr) -> int:
    return sum(_degree(top) >= _degree(bottom) > 0 for top, bottom in _quotients(tree))


def _denominator_degree(tree: Expr) -> int:
    return max((_degree(bottom) for _, bottom in _quotients(tree)), default=0)


def _roots(tree: Expr) -> list[Expr]:
    return [node for node in _nodes(tree) if node.is_Pow and node.exp.is_Rational and not node.exp.is_Integer]


def _irrational_denominators(tree: Expr) -> int:
    below = [factor for node in _nodes(tree) if node.is_Mul or node.is_Pow for factor in _fraction(node)[1]]
    return sum(bool(_roots(factor)) or factor.has(sympy.Symbol("i")) for factor in below)


def _radicands(tree: Expr) -> int:
    """The size of the largest radicand."""
    sizes = [0]
    for root in _roots(tree):
        scale, rest = evaluated(root.base).as_content_primitive()
        sizes.append(scale.p * scale.q * 2 ** _degree(rest) + rest.could_extract_minus_sign())
    return int(max(sizes))


def _bracketed_powers(tree: Expr) -> int:
    """Powers of products and of powers, such as `(xy)^3`."""
    powers = [node for node in _nodes(tree) if node.is_Pow and node.exp != -1]
    return sum(
        node.base.is_Mul or node.base.is_Pow
        for node in powers
        if node.exp.is_Integer or node.exp.as_numer_denom()[0] != 1
    )


def _calls(tree: Expr) -> list[Expr]:
    return [node for node in _nodes(tree) if node.is_Function]


def _argument_size(tree: Expr) -> int:
    return max((len(list(_nodes(call.args[0]))) for call in _calls(tree)), default=0)


def _variables(tree: Expr) -> int:
    return sum(node.is_Symbol for node in _nodes(tree))


def _on_tree(measure: Callable[[Expr], int]) -> Callable[[str], int]:
    return lambda text: measure(as_written(text))


MEASURES: dict[str, Callable[[str], int]] = {
    "reduced": lambda text: unreduced(text) + _cancellable(as_written(text)),
    "expanded": _on_tree(_unexpanded),
    "collected": _on_tree(_uncollected),
    "factored": _on_tree(_unfactored),
    "square completed": _on_tree(_variables),
    "one fraction": _on_tree(_algebraic_fractions),
    "divided": _on_tree(_improper_fractions),
    "partial fractions": _on_tree(_denominator_degree),
    "rationalised": _on_tree(_irrational_denominators),
    "roots simplified": _on_tree(_radicands),
    "roots combined": _on_tree(lambda tree: len(_roots(tree))),
    "powers multiplied": _on_tree(_bracketed_powers),
    "positive exponents": lambda text: len(re.findall(r"\^ ?[{(]? ?-", text)),
    "functions combined": _on_tree(lambda tree: len(_calls(tree))),
    "functions expanded": _on_tree(_argument_size),
}


def lagging_measures(answer: str, gold: str) -> list[str]:
    """The measures on which the answer is less finished than the gold, of those that suit the gold."""
    tree = as_written(gold)
    unsuited = set()
    if _algebraic_fractions(tree):  # Either form of a numerator or denominator will do.
        unsuited |= {"expanded", "factored", "square completed"}
    if not tree.is_Add or not _unexpanded(tree):
        unsuited.add("square completed")
    return [name for name, size in MEASURES.items() if name not in unsuited and size(answer) > size(gold)]
