"""What the e-commerce events of Segment and GA4 mean here."""

import re

from app.data.recipe import IMPRESSION

PURCHASE = "purchase"
# By the words of the name in any order, since Segment's first version had "Completed Order".
_TYPES = {
    frozenset(name.lower().split()): event_type
    for event_type, names in {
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


def event_type_of(name: str) -> str:
    """Any other name stands as it is."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return _TYPES.get(frozenset(words), name) if name.isascii() else name
