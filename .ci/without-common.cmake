# llama-cpp-python forces llama.cpp's `common` library on, and never loads it. It takes about as
# long to compile as the rest. A plain variable hides the forced one.
set(LLAMA_BUILD_COMMON OFF)
