"""Which items are alike, by who opens them and by what they are."""
