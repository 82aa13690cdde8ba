"""What a page's address may hold. Links gather other parameters on their way, which are ignored."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

ROWS = 25


def _pasted(text: Any) -> Any:
    """No id holds a control character, so one came with the paste."""
    return "".join(c for c in text if c >= " " and not "\x7f" <= c <= "\x9f")


Pasted = Annotated[str, Field(max_length=2_000), BeforeValidator(_pasted)]
Search = Annotated[str, BeforeValidator(lambda text: _pasted(" ".join(text.split()))[:200])]


class Paged(BaseModel):
    page: int = Field(1, ge=1, le=10**7)

    @property
    def offset(self) -> int:
        return (self.page - 1) * ROWS

    def pager(self, name: str, total: int) -> "Pager":
        query = self.model_dump(exclude_defaults=True, exclude={"page"})
        return Pager(name, query, self.page, max(math.ceil(total / ROWS), 1))


@dataclass(frozen=True)
class Pager:
    name: str  # of the page
    query: dict[str, Any]
    page: int
    last: int

    @property
    def numbers(self) -> list[int]:
        near = {1, self.page - 1, self.page, self.page + 1, self.last}
        return sorted(number for number in near if 1 <= number <= self.last)
