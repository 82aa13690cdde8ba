"""System2: recommendations learned from when people come back."""
