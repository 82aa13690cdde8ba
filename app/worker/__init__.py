"""The background job: load, fit, publish."""
