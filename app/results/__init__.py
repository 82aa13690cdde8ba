"""What came of lists and experiments, and who is drifting away, worked out from what is stored."""
