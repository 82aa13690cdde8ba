"""What the e-commerce events of Segment and GA4 mean here."""

import re

from app.data.recipe import DISLIKE_TYPES, IMPRESSION, LIKE_TYPES

PURCHASE = "purchase"
# By the words of the name in any order, since Segment's first version had "Completed Order".
_TYPES = {
    frozenset(name.lower().split()): event_type
    for event_type, names in {
        **{kind: [kind.replace("_", " ")] for kind in (IMPRESSION, *LIKE_TYPES, *DISLIKE_TYPES)},
        IMPRESSION: (
            *("Product List Viewed", "Product List Filtered", "Product Category Viewed"),
            *("Products Searched", "Promotion Viewed", "view item list", "view promotion"),
        ),
        PURCHASE: ("Order Completed", "purchase"),
        "refund": ("Order Refunded", "Order Cancelled", "Order Canceled", "refund"),
        "remove_from_cart": ("Product Removed", "remove from cart"),
        "remove_from_wishlist": ("Product Removed from Wishlist",),
    }.items()
    for name in names
}


def words_of(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def event_type_of(name: str) -> str:
    """Any other name stands as it is."""
    return _TYPES.get(words_of(name), name)
