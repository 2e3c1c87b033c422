"""OpenAI's and Anthropic's HTTP APIs on an engine. It needs the `server` extra."""
