"""Item vectors for items that were given none."""
