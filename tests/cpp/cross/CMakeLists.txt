# The kernel tests alone, for a cross compiler: they need ggml's source, but no Python.
cmake_minimum_required(VERSION 3.26)
project(ssd_cross LANGUAGES C CXX)

set(BUILD_SHARED_LIBS OFF CACHE BOOL "")
set(GGML_CPU OFF CACHE BOOL "")
add_subdirectory(${GGML_SOURCE} ggml SYSTEM EXCLUDE_FROM_ALL)

set(CMAKE_CXX_STANDARD 20)
add_compile_options(-O3 -Wall -Wextra -Wpedantic -Werror -ffp-contract=off)

cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
file(GLOB sources ${root}/cpp/kernels/*.cpp ${root}/cpp/platform/pages.cpp ${root}/tests/cpp/kernels/*.cpp)
add_executable(test_kernels ../main.cpp ${sources})
target_include_directories(test_kernels PRIVATE ${root}/cpp ..)
find_package(doctest 2.4 REQUIRED PATHS /usr NO_CMAKE_FIND_ROOT_PATH)
target_link_libraries(test_kernels PRIVATE ggml doctest::doctest)

include(${root}/cpp/kernels/simd/instruction_sets.cmake)
ssd_add_instruction_sets(test_kernels)
