# tests/cpp/test_cpp.py builds and runs these.
function(ssd_test_program name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/test_*.cpp)
  add_executable(test_${name} main.cpp ${sources})
  target_include_directories(test_${name} PRIVATE .)
  target_link_libraries(test_${name} PRIVATE ssd_${name})
endfunction()

ssd_test_program(decode)
target_link_libraries(test_decode PRIVATE ssd_runtime)
ssd_test_program(kernels)
ssd_test_program(llama)

# Apart from the kernels, so that ThreadSanitizer need not compile them.
add_executable(test_team main.cpp team/test_team.cpp ${PROJECT_SOURCE_DIR}/cpp/kernels/team.cpp)
target_include_directories(test_team PRIVATE . ${PROJECT_SOURCE_DIR}/cpp)
target_link_libraries(test_team PRIVATE Threads::Threads)

if(SSD_COMPILES_avx2)
  target_sources(test_kernels PRIVATE kernels/simd/emulated_vnni.cpp)
  set_source_files_properties(kernels/simd/emulated_vnni.cpp PROPERTIES COMPILE_OPTIONS "${SSD_AVX2_FLAGS}")
endif()
