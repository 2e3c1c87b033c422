"""Replies from a `LoadedModel`. The public `Engine` and every front end are built on this."""
