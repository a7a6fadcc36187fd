if(NOT DLOPS_EXAMPLES)
  message(FATAL_ERROR "DLOPS_BENCHMARKS needs DLOPS_EXAMPLES: the benchmarks time their models.")
endif()
dlops_require(CLI11 libcli11-dev CONFIG)

add_library(dlops_benchmark_program STATIC common/program.cpp)
target_include_directories(dlops_benchmark_program PUBLIC .)
target_link_libraries(dlops_benchmark_program
  PUBLIC dlops::dlops PRIVATE CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
dlops_compile_options(dlops_benchmark_program)
# It times nothing, and optimising its two libraries is slow.
target_compile_options(dlops_benchmark_program PRIVATE -O0)
foreach(op dense lstm)
  file(READ ${op}_shapes.json shapes)
  string(REGEX REPLACE "[ \r\n]" "" shapes "${shapes}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${op}_shapes.json)
  string(TOUPPER DLOPS_${op}_SHAPES macro)
  target_compile_definitions(dlops_benchmark_program PRIVATE ${macro}="${shapes}")
endforeach()

function(dlops_add_benchmark name)
  cmake_parse_arguments(benchmark "" "" LIBRARIES ${ARGN})
  add_executable(${name} ${benchmark_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE dlops_benchmark_program ${benchmark_LIBRARIES})
  dlops_compile_options(${name})
endfunction()

# These two only make calls.
dlops_add_benchmark(narrow_cpu narrow_cpu.cpp)
set_source_files_properties(narrow_cpu.cpp PROPERTIES COMPILE_OPTIONS -O0)
dlops_add_benchmark(growth LIBRARIES fmt::fmt)
dlops_join(growth all.cpp growth.cpp ../tests/sizes/families.cpp ../tests/support/any_op.cpp OPTIONS -O0)
target_include_directories(growth PRIVATE ../tests)

add_library(dlops_host_overhead OBJECT host_overhead.cpp)
target_link_libraries(dlops_host_overhead PRIVATE dlops_benchmark_program)
dlops_compile_options(dlops_host_overhead)
dlops_add_benchmark(overhead_cpu common/launches_cpu.cpp LIBRARIES dlops_host_overhead)

add_library(torch_bridge MODULE torch_bridge.cpp)
target_link_libraries(torch_bridge PRIVATE dlops_example_models)
dlops_compile_options(torch_bridge)

if(DLOPS_HAS_CUDA)
  dlops_add_benchmark(gemm_sweep gemm_sweep.cpp LIBRARIES CUDA::cudart_static)
  dlops_add_benchmark(overhead_gpu common/launches_gpu.cpp
    LIBRARIES dlops_host_overhead CUDA::cudart_static CUDA::cuda_driver)
  dlops_add_benchmark(transfer_gpu transfer_gpu.cpp LIBRARIES CUDA::cudart_static fmt::fmt)
  if(TARGET CUDA::cupti)
    dlops_add_benchmark(runtime_gpu runtime_gpu.cpp
      LIBRARIES dlops_example_models CUDA::cupti fmt::fmt)
  endif()
  # The library does the work that these two time.
  set_source_files_properties(runtime_gpu.cpp transfer_gpu.cpp PROPERTIES COMPILE_OPTIONS -O1)
  if(DLOPS_HAS_CUBLAS)
    dlops_add_benchmark(dense_gpu dense_gpu.cpp
      LIBRARIES CUDA::cudart_static CUDA::cublas CUDA::cublasLt)
  endif()
  if(DLOPS_HAS_CUDNN)
    dlops_add_benchmark(lstm_gpu lstm_gpu.cpp LIBRARIES CUDA::cudart_static CUDNN::cudnn)
  endif()
endif()
