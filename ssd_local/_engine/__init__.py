"""The public engine and its streams. Importing any module here loads llama.cpp."""
