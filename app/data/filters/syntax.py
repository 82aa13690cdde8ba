"""A filter's text as a tree."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

MAX_FILTER_LENGTH, MAX_FILTER_DEPTH = 4_000, 32

Node = Tree[Any]

_GRAMMAR = r"""
?any_of: all_of (_OR all_of)*
?all_of: negation (_AND negation)*
?negation: test | NOT negation -> not
?test: sum
     | sum COMPARISON sum -> comparison
     | sum [NOT] _IN (entries | name) -> in
     | sum [NOT] _BETWEEN sum _AND sum -> between
     | sum _IS [NOT] NULL -> is_null
entries: "(" (entry ("," entry)*)? ")"
?entry: literal | MINUS NUMBER -> literal
?sum: product | sum (PLUS | MINUS) product -> arithmetic
?product: atom | product TIMES atom -> arithmetic
?atom: literal | name | "(" any_of ")"
     | MINUS atom -> minus
     | NAME "(" sum ("," sum)* ")" -> call
literal: NUMBER | TEXT | FLAG | NULL
name: (NAME ".")? (NAME | QUOTED_NAME)

_OR.2: /or\b/i
_AND.2: /and\b/i
NOT.2: /not\b/i
_IN.2: /in\b/i
_IS.2: /is\b/i
_BETWEEN.2: /between\b/i
NULL.2: /null\b/i
FLAG.2: /(true|false)\b/i
COMPARISON: /<=|>=|<>|!=|==?|<|>/
PLUS: "+"
MINUS: "-"
TIMES: /[*\/]/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?(?!\w)/i
TEXT: /'([^'\x00]|'')*'/
NAME: /[^\W\d]\w*/
QUOTED_NAME: /"([^"\x00]|"")+"/
%ignore /[ \t\r\n\xa0]+/
"""
_TOO_DEEP = f"a filter may be nested {MAX_FILTER_DEPTH} deep"
_HINTS = {
    "'": "the quote is not closed; inside text, write a quote twice",
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "text goes between plain single quotes"),
    "&": "write AND",
    "|": "write OR",
    "!": "write NOT",
    "[": "a list goes between round brackets",
}


class FilterError(ValueError):
    def __init__(self, message: str, place: int | None = None) -> None:
        super().__init__(message if place is None else f"at character {place + 1}: {message}")


@cache
def parser() -> Lark:
    return Lark(_GRAMMAR, start="any_of", parser="lalr", propagate_positions=True)


@lru_cache(maxsize=256)
def parse(text: str) -> Node:
    if len(text) > MAX_FILTER_LENGTH:
        raise FilterError(f"a filter may be {MAX_FILTER_LENGTH} characters long")
    _check_brackets(text)
    try:
        tree = parser().parse(text)
    except UnexpectedInput as error:
        raise _explained(error, text) from None
    level = [tree]
    for _ in range(MAX_FILTER_DEPTH):
        level = [part for node in level for part in node.children if isinstance(part, Tree)]
    if level:
        raise FilterError(_TOO_DEEP, level[0].meta.start_pos)
    return tree


def _check_brackets(text: str) -> None:
    """Those that only group leave no trace in the tree."""
    depth, quote = 0, ""
    for place, character in enumerate(text):
        if quote or character in "'\"":
            quote = "" if character == quote else quote or character
        elif (depth := depth + (character == "(") - (character == ")")) > MAX_FILTER_DEPTH:
            raise FilterError(_TOO_DEEP, place)


def _explained(error: UnexpectedInput, text: str) -> FilterError:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return FilterError("the filter ends too soon", len(text))
    place = error.pos_in_stream or 0
    hint = f": {_HINTS[text[place]]}" if text[place] in _HINTS else ""
    return FilterError(f"{text[place : place + 20]!r} was not expected{hint}", place)


def both(one: str | None, other: str | None) -> str | None:
    """A filter that holds where these two do."""
    if not one or not other or one == other:
        return one or other
    return " AND ".join(
        f"({text})" if parse(text).data == "any_of" else text for text in (one, other)
    )


def with_user_values(text: str, values: Mapping[str, Any]) -> str:
    """With these of the user's attributes written out."""
    for node in sorted(parse(text).find_data("name"), key=lambda node: -node.meta.start_pos):
        owner, name = owner_and_name(node)
        if owner == "user" and name in values:
            start, end = node.meta.start_pos, node.meta.end_pos
            text = f"{text[:start]}({_written(values[name])}){text[end:]}"
    return text


def _written(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_written, value))
    return "'{}'".format(value.replace("'", "''")) if isinstance(value, str) else str(value)


def literal_value(node: Node) -> Any:
    """A number, text or None. TRUE and FALSE are 1 and 0."""
    token: Token = node.children[-1]  # type: ignore[assignment]
    if token.type == "NUMBER":
        return float("".join(map(str, node.children)))
    if token.type == "TEXT":
        return token[1:-1].replace("''", "'")
    return float(token.lower() == "true") if token.type == "FLAG" else None


def owner_and_name(node: Node) -> tuple[str, str]:
    """The owner is "user", "source", or "" for the item that is being tested."""
    *owner, name = map(str, node.children)
    return "".join(owner).lower(), name[1:-1].replace('""', '"') if name[0] == '"' else name


def reads_user(tree: Node) -> bool:
    return any(owner_and_name(node)[0] == "user" for node in tree.find_data("name"))


def is_constant(tree: Node) -> bool:
    """Whether the same items pass for every user, source and moment."""
    names = list(map(owner_and_name, tree.find_data("name")))
    functions = [str(call.children[0]).lower() for call in tree.find_data("call")]
    return "age_days" not in functions and all(
        not owner and name != "age_days" for owner, name in names
    )
