# Included in ggml's project. Older GCCs take llama.cpp's AMX tile configuration for dead stores,
# and llama-server then crashes. A baseline should have its fastest kernels.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  cmake_language(DEFER CALL set_property SOURCE src/ggml-cpu/amx/mmq.cpp TARGET_DIRECTORY ggml-cpu
                 APPEND PROPERTY COMPILE_OPTIONS -fno-tree-dse -fno-dse)
endif()
