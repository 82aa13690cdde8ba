"""One folder for each model, from fit to score, behind the interface in interface.py."""
