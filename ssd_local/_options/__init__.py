from .sampling import *  # noqa: F403
