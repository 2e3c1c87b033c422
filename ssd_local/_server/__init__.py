"""The OpenAI HTTP API on an engine. It needs the `server` extra."""
