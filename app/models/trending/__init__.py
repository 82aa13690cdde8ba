"""What many people are opening now."""
