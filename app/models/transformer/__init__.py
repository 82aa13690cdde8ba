"""The group transformer: what a user opens next, from their latest events and their group's."""
