"""The grammar of SOQL and of SOSL's clauses, and what to tell a model whose text does not fit it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from lark import Lark, Token, UnexpectedToken

from benchmax_crm import _lexer
from benchmax_crm import _syntax as syntax
from benchmax_crm._org import QueryError, malformed, shorten

MAX_SELECTED = 200
MAX_KEYS = 32

_GRAMMAR = r"""
soql: query usage*
query: _SELECT items _FROM sources [scope] [where] filters [group_by] [having] [order_by] [limit] [offset]

items: item (_COMMA item)*
?item: expression [NAME]                       -> selected
     | _OPEN query _CLOSE
     | _TYPEOF NAME branches [otherwise] _END  -> type_of
branches: branch+
branch: _WHEN NAME _THEN expressions
?otherwise: _ELSE expressions

expressions: expression (_COMMA expression)*
expression: NAME                               -> path
          | NAME _OPEN [expressions] _CLOSE    -> call

sources: source (_COMMA source)*
source: NAME [alias]
?alias: _AS? NAME
scope: _USING NAME NAME
filters: (_WITH NAME)*
usage: _FOR NAME (_COMMA NAME)*                -> ignored
     | _UPDATE NAME (_COMMA NAME)*             -> ignored

?where: _WHERE condition
?having: _HAVING condition
?condition: term
          | term (_AND term)+                  -> all_of
          | term (_OR term)+                   -> any_of
?term: _OPEN condition _CLOSE
     | _NOT term                               -> negation
     | expression OPERATOR value               -> comparison
     | expression _IN members                  -> membership
     | expression _NOT _IN members             -> exclusion
     | expression MULTISELECT members          -> multiselect
?members: _OPEN values _CLOSE | _OPEN query _CLOSE
values: value (_COMMA value)*
?value: LITERAL
      | NAME [count]                           -> word
?count: _COLON LITERAL

?group_by: _GROUP_BY expressions
order_by: _ORDER_BY ordering (_COMMA ordering)*
ordering: expression [DIRECTION] [nulls]
?nulls: _NULLS NAME
?limit: _LIMIT LITERAL
?offset: _OFFSET LITERAL

sosl: [search_group] [returning] search_options [limit] [offset] usage*
search_group: _IN NAME NAME
returning: _RETURNING returned (_COMMA returned)*
returned: NAME                                 -> returned_ids
        | NAME _OPEN items [where] [order_by] [limit] [offset] _CLOSE
search_options: (_WITH NAME search_setting?)*
search_setting: OPERATOR value                 -> ignored
              | _OPEN NAME OPERATOR value _CLOSE -> ignored

%declare NAME LITERAL OPERATOR DIRECTION MULTISELECT _OPEN _CLOSE _COMMA _COLON _SELECT _FROM _WHERE _AND _OR
%declare _NOT _IN _HAVING _LIMIT _OFFSET _NULLS _AS _USING _WITH _FOR _UPDATE _RETURNING _TYPEOF _WHEN _THEN
%declare _ELSE _END _ORDER_BY _GROUP_BY
"""

_JOIN = (
    "SOQL has no JOIN. Follow a relationship (SELECT Account.Name FROM Case), use a child subquery,"
    " or filter with Id IN (SELECT ...)."
)
_ARITHMETIC = "SOQL has no arithmetic. Select the fields and compute with the results."
_HINTS = {
    "JOIN": _JOIN,
    "DISTINCT": "SOQL has no DISTINCT. Use GROUP BY, or COUNT_DISTINCT(field).",
    "BETWEEN": "SOQL has no BETWEEN. Write field >= low AND field <= high.",
    "IS": "Write field = null or field != null.",
    "UNION": "SOQL has no UNION. Send two queries.",
    "EXISTS": "SOQL has no EXISTS. Use Id IN (SELECT ...).",
    "ILIKE": "Use LIKE, which ignores letter case.",
    "AS": "An alias follows its aggregate directly, as in COUNT(Id) total.",
    "WHEN": "SOQL has no CASE expression.",
    "FIND": "FIND starts a SOSL search, which is not a SOQL query.",
    '"': "Text goes in single quotes, and names take no quotes.",
    "`": "Names take no quotes.",
    ";": "Send one statement, with no semicolon.",
    ":": "Bind variables are only allowed in Apex code. Write the value itself.",
    **dict.fromkeys(("+", "-", "/"), _ARITHMETIC),
}
_EXPECTED = {"NAME": "a name", "LITERAL": "a value", "OPERATOR": "a comparison", "DIRECTION": "ASC, DESC"}
_EXPECTED |= {"_OPEN": "'('", "_CLOSE": "')'", "_COMMA": "','", "_COLON": "':'", "$END": "the end"}
_RARE = {"MULTISELECT", "_USING", "_WITH", "_FOR", "_UPDATE", "_TYPEOF", "_WHEN", "_ELSE", "_END", "_AS"}


def _one_of(word: str, choices: Sequence[str], clause: str) -> str:
    if word.upper() not in choices:
        raise malformed(f"unexpected token: '{shorten(word)}'. {clause} takes {' or '.join(choices)} here.")
    return word.upper()


class _Builder:
    """Builds the tree. A method is named for a rule, and takes the rule's children."""

    def _sequence(self, *members: Any) -> tuple[Any, ...]:
        return members

    items = branches = expressions = sources = values = order_by = returning = ignored = _sequence

    def soql(self, query: syntax.Query, *_: object) -> syntax.Query:
        return query

    def query(
        self, items: Any, sources: Any, _scope: None, where: Any, _with: None, *rest: Any
    ) -> syntax.Query:
        group_by, having, order_by, limit, offset = rest
        if len(items) > MAX_SELECTED or max(len(group_by or ()), len(order_by or ())) > MAX_KEYS:
            raise QueryError(
                "QUERY_TOO_COMPLICATED",
                f"A query selects at most {MAX_SELECTED} items, and groups or sorts by at most {MAX_KEYS}.",
            )
        return syntax.Query(
            items=items,
            sources=sources,
            where=where,
            group_by=group_by or (),
            having=having,
            order_by=order_by or (),
            limit=limit,
            offset=offset,
        )

    def selected(self, expression: syntax.Expression, alias: str | None) -> syntax.Selected:
        return syntax.Selected(expression, alias)

    def type_of(self, name: str, branches: Any, otherwise: Any) -> syntax.TypeOf:
        return syntax.TypeOf(name, branches, otherwise or ())

    def branch(self, name: str, fields: Any) -> tuple[str, Any]:
        return name, fields

    def path(self, name: str) -> syntax.Path:
        return syntax.Path(name)

    def call(self, name: str, arguments: Any) -> syntax.Call:
        return syntax.Call(name.upper(), arguments or ())

    def source(self, name: str, alias: str | None) -> syntax.Source:
        return syntax.Source(name, alias)

    def scope(self, keyword: str, scope: str) -> None:
        _one_of(keyword, ["SCOPE"], "USING")
        _one_of(scope, ["EVERYTHING"], "This org has no current user, so USING SCOPE")

    def filters(self, *words: str) -> None:
        for word in words:
            _one_of(word, ["SECURITY_ENFORCED", "USER_MODE", "SYSTEM_MODE"], "WITH")

    def all_of(self, *conditions: syntax.Condition) -> syntax.Junction:
        return syntax.Junction("AND", conditions)

    def any_of(self, *conditions: syntax.Condition) -> syntax.Junction:
        return syntax.Junction("OR", conditions)

    def negation(self, condition: syntax.Condition) -> syntax.Condition:
        return condition.condition if isinstance(condition, syntax.Not) else syntax.Not(condition)

    def comparison(self, left: syntax.Expression, operator: str, value: syntax.Value) -> syntax.Comparison:
        return syntax.Comparison(left, "!=" if operator == "<>" else operator.upper(), value)

    def membership(self, left: syntax.Expression, values: Any) -> syntax.Membership:
        return syntax.Membership(left, "IN", values)

    def exclusion(self, left: syntax.Expression, values: Any) -> syntax.Membership:
        return syntax.Membership(left, "NOT IN", values)

    def multiselect(self, left: syntax.Expression, operator: str, _values: object) -> None:
        raise QueryError(
            "INVALID_QUERY_FILTER_OPERATOR",
            f"{operator.upper()} needs a multi-select picklist, and {syntax.spell(left)} is not one. Use IN.",
        )

    def word(self, name: str, count: syntax.Slot | None) -> syntax.Word:
        return syntax.Word(name, count)

    def ordering(self, expression: Any, direction: str | None, nulls: str | None) -> syntax.Ordering:
        last = nulls is not None and _one_of(nulls, ["FIRST", "LAST"], "NULLS") == "LAST"
        return syntax.Ordering(expression, direction is not None and direction.upper() == "DESC", last)

    def sosl(
        self, group: str | None, returning: Any, _: None, limit: Any, offset: Any, *__: Any
    ) -> syntax.Search:
        return syntax.Search(group=group or "ALL", returning=returning or (), limit=limit, offset=offset)

    def search_group(self, group: str, keyword: str) -> str:
        _one_of(keyword, ["FIELDS"], "IN")
        return _one_of(group, ["ALL", "NAME", "EMAIL", "PHONE", "SIDEBAR"], "IN")

    def search_options(self, *options: object) -> None:
        for word in options:
            if isinstance(word, str):
                _one_of(word, ["SNIPPET", "HIGHLIGHT", "METADATA", "SPELL_CORRECTION"], "WITH")

    def returned_ids(self, name: str) -> syntax.Query:
        return self.returned(name, (syntax.Selected(syntax.Path("Id"), None),), None, None, None, None)

    def returned(self, name: str, items: Any, where: Any, order_by: Any, *paging: Any) -> syntax.Query:
        source = syntax.Source(name, None)
        return self.query(items, (source,), None, where, None, None, None, order_by, *paging)


class _Callbacks:
    """Gives Lark the builder's methods, which take each token's value in place of the token."""

    def __getattr__(self, rule: str) -> Callable[[list[Any]], Any]:
        build = getattr(_Builder(), rule)
        return lambda children: build(*[item.value if type(item) is Token else item for item in children])


@functools.cache
def _grammar(start: str) -> Lark:
    # Tokens come from _lexer, so Lark's own lexer is never run.
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", start=start, transformer=_Callbacks())


def parse_query(parts: Sequence[str]) -> syntax.Query:
    query: syntax.Query = _parse(parts, "soql")
    return query


def parse_search(parts: Sequence[str]) -> syntax.Search:
    search: syntax.Search = _parse(parts, "sosl")
    return search


def _parse(parts: Sequence[str], start: str) -> Any:
    tokens, parser = [*_lexer.tokens(parts), ("$END", "")], _grammar(start).parse_interactive("")
    accepted = 0
    try:
        for kind, value in tokens:
            tree = parser.feed_token(Token(kind, value))
            accepted += 1
    except UnexpectedToken as error:
        seen = [
            Token(kind, value if isinstance(value, str) else parts[2 * value.index + 1], offset)
            for (kind, value), offset in zip(tokens[: accepted + 1], _lexer.offsets(parts), strict=False)
        ]
        text, token = "".join(parts), seen[-1]
        position = token.start_pos or 0
        found = f"'{shorten(token)}'" if token else "the end of the statement"
        before = " ".join(text[max(0, position - 40) : position].split())
        place = f' after "{before}"' if before else ""
        hint = _hint(seen, text, start) or _expectation(error.expected)
        raise malformed(f"unexpected token: {found}{place}. {hint}") from None
    return tree


def _hint(seen: list[Token], text: str, start: str) -> str | None:
    word, kind = seen[-1].upper(), seen[-1].type
    previous = seen[-2] if len(seen) > 1 else Token("", "")
    if word == "*" and previous.type == "_OPEN":
        return "Write COUNT() or COUNT(Id)."
    if word == "*" and previous.type in ("NAME", "_CLOSE"):
        return _ARITHMETIC
    if word == "*" or text.startswith(".*", seen[-1].start_pos):
        return "SOQL has no SELECT *. Name the fields, or use FIELDS(ALL) with LIMIT 200."
    if word in _HINTS:
        return _HINTS[word]
    if len(seen) == 1 and start == "soql":
        return "A query starts with SELECT, and the org is read-only."
    if word in ("INNER", "LEFT", "RIGHT", "FULL", "OUTER", "CROSS") and re.search(r"(?i)\bjoin\b", text):
        return _JOIN
    if word == "LIKE" and previous.type == "_NOT":
        return "Write (NOT field LIKE 'pattern')."
    if kind in ("_AND", "_OR") and previous.type in ("LITERAL", "NAME", "_CLOSE"):
        return "Put parentheses around each group when a condition mixes AND with OR."
    if previous.type == "LITERAL" and previous.startswith("'") and kind in ("NAME", "LITERAL"):
        return r"Join conditions with AND or OR, and write a quote inside text as \' ('O\'Neil')."
    if kind == "_OPEN" and previous.type == "_FROM":
        return "FROM takes an object, not a subquery."
    if kind == "_OPEN" and len(seen) > 2 and previous.type == "NAME" and seen[-3].type == "OPERATOR":
        return "A comparison takes a literal, such as 2024-01-31, TODAY or LAST_N_DAYS:30, not a function."
    if kind == "_SELECT" and previous.type == "_OPEN":
        return "A subquery goes in the SELECT list or after IN."
    return None


def _expectation(expected: set[str]) -> str:
    names = sorted(_EXPECTED.get(name, name.strip("_").replace("_", " ")) for name in expected - _RARE)
    return f"Expected {', '.join(names)}." if names else "Check the order of the clauses."
