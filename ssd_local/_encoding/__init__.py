"""Models that turn a whole text into a vector or a score."""
