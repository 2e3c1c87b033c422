"""A conversation as its model takes it, and a reply as its model writes it."""
