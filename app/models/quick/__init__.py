"""What a user will open next."""
