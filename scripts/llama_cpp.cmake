# Shortens llama-cpp-python's build. Name it as CMAKE_PROJECT_llama.cpp_INCLUDE.

# llama-cpp-python forces llama.cpp's `common` library on, and never loads it. It takes about as
# long to compile as the rest. A plain variable hides the forced one.
set(LLAMA_BUILD_COMMON OFF)

# The arithmetic is all in ggml, which is left as it is. Most of libllama only loads files and
# describes graphs, so it gets a cheaper optimization, and reads the standard headers once.
function(ssd_compile_llama_quickly)
  set(in_every_pass llama-kv-cache.cpp llama-batch.cpp llama-sampler.cpp llama-vocab.cpp unicode.cpp)
  list(TRANSFORM in_every_pass PREPEND ${PROJECT_SOURCE_DIR}/src/)
  target_compile_options(llama PRIVATE -O1)
  target_precompile_headers(llama PRIVATE <algorithm> <functional> <map> <memory> <set> <sstream>
                            <string> <unordered_map> <unordered_set> <vector>)
  set_source_files_properties(${in_every_pass} TARGET_DIRECTORY llama
                              PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/unicode-data.cpp TARGET_DIRECTORY llama
                              PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# Most of libmtmd describes graphs or handles sound. Only two of its files loop over pixels.
function(ssd_compile_mtmd_quickly)
  if(NOT TARGET mtmd)
    return()
  endif()
  get_target_property(folder mtmd SOURCE_DIR)
  target_compile_options(mtmd PRIVATE -O0)
  set_source_files_properties(${folder}/mtmd-image.cpp ${folder}/mtmd-subcontext.cpp
                              TARGET_DIRECTORY mtmd PROPERTIES COMPILE_OPTIONS -O1)
endfunction()
if(NOT MSVC)
  cmake_language(DEFER CALL ssd_compile_llama_quickly)
  cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL ssd_compile_mtmd_quickly)
endif()

# ssd-local looks for this file before it loads the libraries, which would crash an older processor.
if(GGML_AVX2 AND NOT GGML_NATIVE)
  file(WRITE ${CMAKE_BINARY_DIR}/needs-avx2 "")
  install(FILES ${CMAKE_BINARY_DIR}/needs-avx2 DESTINATION ${SKBUILD_PLATLIB_DIR}/llama_cpp/lib)
endif()
