"""From GGUF files to a `LoadedModel`: checking them, placing them, and loading them."""
