# The runtime and its tests in one program, with a simulated GPU in place of CUDA's. Sanitizers can
# follow its streams, and it needs none of the kernels that are slow to compile.
get_target_property(simulated_sources dlops DLOPS_JOINED_SOURCES)
list(FILTER simulated_sources INCLUDE REGEX
  "^(runtime/|tuning/|core/[a-z_]+\\.cpp|(core/ops|core/lowering|cpu/copy)/(copy|checksum)\\.|cpu/(stream|parallel))")
list(REMOVE_ITEM simulated_sources tuning/lstm_trial.cpp)
list(TRANSFORM simulated_sources PREPEND ../src/)

add_library(fake_nvml SHARED EXCLUDE_FROM_ALL simulated/fake_nvml.cpp)
set_target_properties(fake_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY simulated)
dlops_compile_options(fake_nvml)

add_executable(dlops_simulated_tests EXCLUDE_FROM_ALL ../src/core/log.cpp)
dlops_join(dlops_simulated_tests library.cpp ${simulated_sources})
dlops_join(dlops_simulated_tests tests.cpp
  main.cpp
  ${runtime_tests}
  runtime/busy_stream_test.cpp
  simulated/backends.cpp
  simulated/health_test.cpp
  simulated/managed_test.cpp
  simulated/slow_system_test.cpp
  simulated/tuning_test.cpp)
add_dependencies(dlops_simulated_tests fake_nvml)
dlops_compile_options(dlops_simulated_tests)
target_include_directories(dlops_simulated_tests PRIVATE ../include)
target_compile_definitions(dlops_simulated_tests PRIVATE
  DLOPS_VERSION="${PROJECT_VERSION}" DLOPS_FAKE_NVML="$<TARGET_FILE:fake_nvml>")
target_link_libraries(dlops_simulated_tests PRIVATE
  dlops_test_settings fmt::fmt spdlog::spdlog_header_only ${CMAKE_DL_LIBS})

if(DLOPS_SANITIZE STREQUAL thread)
  foreach(device cpu gpu)
    add_test(NAME simulated.${device}
      COMMAND dlops_simulated_tests --warn NoAssertions "[${device}]")
    dlops_set_test_properties(simulated.${device} simulated)
    # ThreadSanitizer cannot see how libgomp's threads synchronize.
    set_property(TEST simulated.${device} APPEND PROPERTY ENVIRONMENT OMP_NUM_THREADS=1)
  endforeach()
endif()
