"""Runs a stranger's Jinja template within limits of time and memory."""

from .budget import TemplateLimitError, join, spending, time_limit
from .environment import BoundedEnvironment

__all__ = ["BoundedEnvironment", "TemplateLimitError", "join", "spending", "time_limit"]
