"""One module for each command. With the settings, these are the only places that wire things up."""
