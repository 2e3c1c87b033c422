"""Every option, declared once with its type, default, range and help.

The checks, the flags, the server's fields and the manual's tables all come from these declarations.
"""

from .chat import Chat
from .keywords import (
    ENCODER_OPTIONS,
    FOR_MESSAGES,
    CallOptions,
    ChatOptions,
    CompletionOptions,
    EncoderOptions,
    EngineOptions,
    reject_unknown,
)
from .loading import DeviceRequest, Loading
from .sampling import Sampling
from .speculation import Speculation

__all__ = [
    "ENCODER_OPTIONS",
    "FOR_MESSAGES",
    "CallOptions",
    "Chat",
    "ChatOptions",
    "CompletionOptions",
    "DeviceRequest",
    "EncoderOptions",
    "EngineOptions",
    "Loading",
    "Sampling",
    "Speculation",
    "reject_unknown",
]
