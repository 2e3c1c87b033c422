"""Compares settings side by side."""
