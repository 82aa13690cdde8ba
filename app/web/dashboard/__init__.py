"""Server-rendered pages for the operator."""
