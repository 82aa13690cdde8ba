"""Finds text as people type it: in any case or order, without accents or punctuation."""

import re
import unicodedata

_MARKS = re.compile(
    "[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u200b-\u200f\u202a-\u202e'`\u2018\u2019\u02bc-]"
)
_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_BETWEEN_WORDS = re.compile('[-\\s,:;.!?()"\u201c\u201d«»\u2010-\u2015]+')


def plain(text: str) -> str:
    if text.isascii():
        return text.lower().replace("'", "").replace("`", "").replace("-", "")
    return _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_LETTERS)


def matching(texts: list[str], search: str) -> list[int]:
    """The places of the plain texts that hold every word."""
    words = set(filter(None, map(plain, _BETWEEN_WORDS.split(search))))
    found = list(range(len(texts)))
    for word in words or {search.strip()}:
        found = [place for place in found if word in texts[place]]
    return found
