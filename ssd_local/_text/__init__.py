"""Text on its way in and out: files, prompts, grammars and tables."""
