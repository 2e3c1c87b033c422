cmake_minimum_required(VERSION 3.26)
project(ssd_local LANGUAGES C CXX)

option(SSD_WARNINGS_AS_ERRORS "Fail on any compiler warning" OFF)
option(SSD_EXTENSION "Build the Python extension" ON)
option(SSD_TESTS "Build the C++ tests" OFF)
option(SSD_BENCHMARKS "Build the C++ benchmarks" OFF)
option(SSD_NATIVE "Compile only the kernels that this processor would use" OFF)
set(SSD_SANITIZERS "" CACHE STRING "For -fsanitize, such as address,undefined")
set(SSD_LLAMA_SOURCE "" CACHE PATH "Compile this llama.cpp, and need no Python; for cross builds")

if(MSVC)
  message(FATAL_ERROR "The kernels need GCC or Clang. On Windows use MinGW-w64, as docs/devices.md says.")
endif()

if(SSD_LLAMA_SOURCE)
  set(CMAKE_OPTIMIZE_DEPENDENCIES ON) # a static library of ours can then be built without it
  block()
    set(CMAKE_UNITY_BUILD OFF) # Its files have names in common.
    add_subdirectory(${SSD_LLAMA_SOURCE} llama SYSTEM EXCLUDE_FROM_ALL)
  endblock()
  set(ggml_library ggml)
else()
  # llama-cpp-python installs llama.cpp's headers and CMake files beside its package.
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.metadata as m; print(m.distribution('llama-cpp-python').locate_file(''))"
    OUTPUT_VARIABLE llama_prefix OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  cmake_path(CONVERT "${llama_prefix}" TO_CMAKE_PATH_LIST llama_prefix)
  set(llama_hints "${llama_prefix}/lib/cmake" "${llama_prefix}/lib64/cmake")
  find_package(ggml CONFIG REQUIRED PATHS ${llama_hints} NO_DEFAULT_PATH)
  find_package(llama CONFIG REQUIRED PATHS ${llama_hints} NO_DEFAULT_PATH)
  set(ggml_library llama)
endif()
find_package(Threads REQUIRED)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${SSD_WARNINGS_AS_ERRORS})
# Fusing multiplies and adds at the compiler's whim would make results depend on the batch size.
add_compile_options(-Wall -Wextra -Wpedantic -ffp-contract=off)
if(SSD_SANITIZERS)
  add_compile_options(-fsanitize=${SSD_SANITIZERS} -fno-sanitize-recover=all -O1 -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SSD_SANITIZERS})
endif()

if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _USE_MATH_DEFINES)
  set(other_system posix)
else()
  set(other_system windows)
endif()

function(ssd_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX /simd/[^/]*$) # each needs flags of its own
  list(FILTER sources EXCLUDE REGEX /platform/${other_system}/[^/]*$)
  add_library(ssd_${name} STATIC ${sources})
  target_include_directories(ssd_${name} PUBLIC cpp)
  target_link_libraries(ssd_${name} PUBLIC Threads::Threads ${ARGN})
endfunction()

ssd_library(platform ${CMAKE_DL_LIBS} $<$<PLATFORM_ID:Windows>:ws2_32>)
ssd_library(decode)
ssd_library(runtime ssd_decode ssd_platform)
ssd_library(guidance ssd_decode ssd_platform)
ssd_library(kernels ssd_platform ${ggml_library})
ssd_library(rpc ssd_platform llama)
ssd_library(llama ssd_runtime ssd_kernels ssd_rpc)

include(cpp/kernels/simd/instruction_sets.cmake)
ssd_add_instruction_sets(ssd_kernels)

if(SSD_EXTENSION)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${bindings})
  # No round runs in the bindings, and pybind11's templates are slow to optimize.
  target_compile_options(_core PRIVATE -O1)
  target_link_libraries(_core PRIVATE ssd_llama ssd_guidance)
  if(APPLE)
    # It must name no backend's library, because llama.cpp may be rebuilt with others.
    target_link_options(_core PRIVATE LINKER:-dead_strip_dylibs)
    set_target_properties(_core PROPERTIES INSTALL_RPATH "@loader_path/../llama_cpp/lib")
  endif()
  install(TARGETS _core DESTINATION ssd_local)
  install(FILES models/catalogue.toml DESTINATION ssd_local)
endif()

if(SSD_TESTS)
  add_subdirectory(tests/cpp)
endif()
if(SSD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
