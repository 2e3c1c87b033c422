"""Each API, as a translation to one `CompletionRequest` and from its reply."""
