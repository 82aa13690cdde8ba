"""Conditions on items, written as in SQL. They are never run as code or as SQL."""
