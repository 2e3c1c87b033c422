"""What the commands and the chat show on a terminal."""
