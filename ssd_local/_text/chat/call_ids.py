"""Nine letters or digits: the only ids that Mistral's templates take."""

import hashlib
import re


def short_id(given: str) -> str:
    return given if re.fullmatch("[A-Za-z0-9]{9}", given) else new_id(given)


def new_id(*sources: object) -> str:
    """The same for the same sources, so that one seed gives one result."""
    return hashlib.sha256(ascii(sources).encode()).hexdigest()[:9]
