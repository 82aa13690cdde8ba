"""The settings that shape a model. They live in the database, so that all processes agree."""

import json
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from app import times
from app.data.records import SignedWeight

SessionKind = Literal["content", "time"]

IMPRESSION = "impression"
DISLIKE_TYPES = ("dislike", "thumbs_down", "downvote", "hate", "not_interested")
LIKE_TYPES = ("like", "thumbs_up", "upvote", "love", "favourite", "favorite", "purchase")
# These show no interest in an item. They are GA4's names, and Segment's; see commerce.py.
NEUTRAL_TYPES = (
    *("view_item_list", "view_promotion", "remove_from_cart", "remove_from_wishlist", "refund"),
    *("Product List Viewed", "Product Removed", "Order Refunded"),
)
USUAL_WEIGHTS = dict.fromkeys((IMPRESSION, *NEUTRAL_TYPES), 0.0) | dict.fromkeys(
    DISLIKE_TYPES, -1.0
)


@dataclass(frozen=True)
class VisitRules:
    gap: int  # a longer silence starts a new visit
    event_weights: dict[str, float]  # by event type; other types weigh 1


def _from_json(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value


class Recipe(BaseModel):
    """docs/settings.md describes each field."""

    model_config = ConfigDict(frozen=True)

    estimator: Literal["pooled", "paper"] = "pooled"
    visit_gap_minutes: float = Field(default=30, ge=0, le=525_600)
    event_weights: Annotated[dict[str, SignedWeight], BeforeValidator(_from_json)] = {}
    sessions: SessionKind = "content"

    @property
    def visit_rules(self) -> VisitRules:
        gap = round(self.visit_gap_minutes * times.MINUTE)
        return VisitRules(gap=gap, event_weights=USUAL_WEIGHTS | self.event_weights)

    def gives_same_generation(self, other: "Recipe") -> bool:
        return (self.estimator, self.visit_rules) == (other.estimator, other.visit_rules)

    def gives_same_transformer(self, other: "Recipe") -> bool:
        return (self.sessions, self.visit_rules) == (other.sessions, other.visit_rules)
