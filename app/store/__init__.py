"""All SQL: the tables and the domain's verbs over them."""
