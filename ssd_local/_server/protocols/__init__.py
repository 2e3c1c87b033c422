"""Each protocol parses its bodies into a `CompletionRequest`, with a `Writer` for the reply."""

from .completions import parse_chat, parse_completion
from .message_requests import parse_message
from .response_requests import parse_response

PROTOCOLS = {
    "/v1/chat/completions": parse_chat,
    "/v1/completions": parse_completion,
    "/v1/responses": parse_response,
    "/v1/messages": parse_message,
}
