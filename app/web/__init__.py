"""HTTP: each route parses, calls one function and renders."""
