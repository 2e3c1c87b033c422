"""The string formats that a grammar enforces.

They are narrower than their standards: a part that has no end of its own has a greatest length,
since a model that has strayed into it would otherwise never be made to leave.
"""

from typing import NamedTuple


class Format(NamedTuple):
    pattern: str
    longest: int | None = None
    """It bounds a pattern that is not bounded itself."""


_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DAY = (
    "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
)
_DATE = f"(?:{_YEAR}-(?:{_DAY})|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_MINUTE}:[0-5][0-9](?:\.[0-9]{{1,9}})?(?:[zZ]|[+-]{_MINUTE})"

_COUNT = "[0-9]{1,9}"
_DAYS, _HOURS = (
    f"(?:{_COUNT}{large}(?:{_COUNT}M(?:{_COUNT}{small})?)?|{_COUNT}M(?:{_COUNT}{small})?"
    f"|{_COUNT}{small})"
    for large, small in ("YD", "HS")
)

_LABEL = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,38}[a-zA-Z0-9])?"
_LONG_LABEL = _LABEL.replace("38", "61")
_MAILBOX_CHARACTER = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_HEXTET = "[0-9a-fA-F]{1,4}"


def _hextets(least: int, most: int) -> str:
    if not most:
        return ""
    return f"(?:{_HEXTET}(?::{_HEXTET}){{{max(least - 1, 0)},{most - 1}}})" + "?" * (not least)


_IPV6 = "|".join([_hextets(8, 8), *(f"{_hextets(n, n)}::{_hextets(0, 7 - n)}" for n in range(8))])

# A model that starts with a host must not be able to take it for a scheme. So a scheme has no
# dot and does not begin like "www", and all but a few well-known ones are followed by "//".
_SCHEME = "(?:[a-vx-z][a-z0-9+-]{1,19}|w[a-vx-z][a-z0-9+-]{0,18})"
_SCHEMES_WITHOUT_HOST = "mailto|urn|tel|sms|data|geo|sips?|xmpp|news|magnet|about|did|doi|tag|blob"
_PLAIN = "[a-zA-Z0-9._~!$&'()*+,;=-]|%[0-9a-fA-F]{2}"
_HOST = rf"(?:(?:{_PLAIN}|:)+@)?(?:(?:{_PLAIN})+|\[(?:{_IPV6})\])(?::[0-9]{{1,5}})?"
_REST = f"(?:{_PLAIN}|[:@/?])*"
_URI = (
    f"(?:{_SCHEME}://(?:{_HOST}(?:[/?]{_REST})?|/{_REST})"
    f"|(?:{_SCHEMES_WITHOUT_HOST}):(?:{_PLAIN}|\\?){_REST})(?:#{_REST})?"
)

FORMATS = {
    "date": Format(_DATE),
    "time": Format(_TIME),
    "date-time": Format(f"{_DATE}[tT]{_TIME}"),
    "duration": Format(f"P(?:{_DAYS}(?:T{_HOURS})?|T{_HOURS}|{_COUNT}W)"),
    "email": Format(
        rf"{_MAILBOX_CHARACTER}{{1,64}}(?:\.{_MAILBOX_CHARACTER}{{1,20}}){{0,4}}"
        rf"@{_LABEL}(?:\.{_LABEL}){{1,5}}"
    ),
    "hostname": Format(rf"{_LONG_LABEL}(?:\.{_LONG_LABEL})*", 253),
    "ipv4": Format(rf"{_OCTET}(?:\.{_OCTET}){{3}}"),
    "ipv6": Format(_IPV6),
    "uuid": Format("[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    "uri": Format(_URI, 8000),
}
# For a schema whose own pattern or values say what the scheme is.
ANY_URI = Format(rf"[a-zA-Z][a-zA-Z0-9+.-]{{0,63}}:(?:{_PLAIN}|[:@/?\[\]])*(?:#{_REST})?", 8000)
