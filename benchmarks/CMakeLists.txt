add_executable(own_work own_work.cpp)
target_include_directories(own_work PRIVATE ../tests/cpp) # for its helpers
target_link_libraries(own_work PRIVATE ssd_llama)

add_executable(replay replaying/main.cpp replaying/fit.cpp replaying/recorded_logits.cpp
                      replaying/replayed_model.cpp)
target_include_directories(replay PRIVATE ../tests/cpp)
target_link_libraries(replay PRIVATE ssd_llama)

add_executable(time_passes time_passes.cpp machine.cpp)
target_link_libraries(time_passes PRIVATE ssd_llama)
# The limits are the machine's, whichever of its instructions our kernels use.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(machine.cpp PROPERTIES COMPILE_OPTIONS -march=native)
else()
  set_source_files_properties(machine.cpp PROPERTIES COMPILE_OPTIONS -mcpu=native)
endif()
