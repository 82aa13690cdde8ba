"""The log, the catalogue and what is derived from them, as arrays. No SQL and no model."""
