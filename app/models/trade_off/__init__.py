"""How many hits each weight of utility costs the default list."""
