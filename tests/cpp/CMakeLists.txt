# test_cpp.py builds and runs these.
if(SSD_DOCTEST_INCLUDE)
  add_library(doctest::doctest INTERFACE IMPORTED)
  target_include_directories(doctest::doctest INTERFACE ${SSD_DOCTEST_INCLUDE})
else()
  find_package(doctest 2.4 REQUIRED)
endif()
add_library(test_main STATIC main.cpp)
target_include_directories(test_main PUBLIC .)
target_link_libraries(test_main PUBLIC doctest::doctest)
target_compile_definitions(test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

function(ssd_test_program name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/test_*.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE test_main ${ARGN})
endfunction()

ssd_test_program(decode ssd_decode)
ssd_test_program(runtime ssd_runtime)
ssd_test_program(kernels ssd_kernels)
ssd_test_program(llama ssd_llama)

# Apart from the kernels, so that ThreadSanitizer need not compile them.
ssd_test_program(team ssd_platform)
target_sources(test_team PRIVATE ${PROJECT_SOURCE_DIR}/cpp/kernels/team.cpp)

ssd_test_program(platform ssd_platform)

if(SSD_COMPILES_avx2)
  target_compile_definitions(test_kernels PRIVATE SSD_HAS_AVX2)
  target_sources(test_kernels PRIVATE kernels/simd/emulated_vnni.cpp)
  set_source_files_properties(kernels/simd/emulated_vnni.cpp PROPERTIES COMPILE_OPTIONS "${SSD_AVX2_FLAGS}")
endif()
