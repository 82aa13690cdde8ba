"""The return-time model: likelihood, fitting and simulation."""
