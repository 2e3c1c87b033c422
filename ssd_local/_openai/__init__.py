"""OpenAI's way of asking and answering, for the server and for llama-cpp-python's methods."""
