"""What a user would open now: in the rest of this visit, or on coming back."""
