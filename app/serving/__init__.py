"""Answers list requests from memory."""
