"""Who will come back, and who is drifting away."""
