dlops_require(Catch2 "catch2 (on Ubuntu 24.04, libcatch2-dev)" CONFIG)
dlops_require(dlpack libdlpack-dev CONFIG)

set(skip_exit_code 77)

add_library(dlops_test_settings INTERFACE)
target_include_directories(dlops_test_settings INTERFACE . ../src ../benchmarks)
target_link_libraries(dlops_test_settings INTERFACE
  Catch2::Catch2WithMain OpenMP::OpenMP_CXX Threads::Threads)
target_link_options(dlops_test_settings INTERFACE LINKER:--wrap=main)
target_compile_definitions(dlops_test_settings INTERFACE
  DLOPS_CATCH_VERSION=${Catch2_VERSION_MAJOR} DLOPS_SKIP_EXIT_CODE=${skip_exit_code})

function(dlops_test_target target optimization)
  dlops_compile_options(${target})
  target_compile_options(${target} PRIVATE ${optimization})
  target_link_libraries(${target} PRIVATE dlops::dlops dlops_test_settings)
endfunction()

function(dlops_set_test_properties test label)
  # Some tests use more threads than there are cores, where spinning workers would crawl.
  set_tests_properties(${test} PROPERTIES
    ENVIRONMENT OMP_WAIT_POLICY=passive
    FAIL_REGULAR_EXPRESSION "No tests ran"
    LABELS ${label}
    SKIP_RETURN_CODE ${skip_exit_code}
    TIMEOUT 900)
endfunction()

# These need no op but Copy, Fill and Checksum, so they also run on the simulated GPU.
set(runtime_tests
  runtime/event_test.cpp
  runtime/graph_test.cpp
  runtime/pool_test.cpp
  runtime/prefetcher_test.cpp
  runtime/threads_test.cpp
  runtime/transfer_test.cpp
  runtime/verification_test.cpp
  support/process.cpp
  support/throws.cpp)
include(simulated/simulated.cmake)

# The loops over elements, which are optimized in every build type.
add_library(dlops_test_loops OBJECT)
dlops_join(dlops_test_loops contract.cpp
  contract/bits.cpp
  contract/embedding.cpp
  contract/hopper.cpp
  contract/lines.cpp
  contract/losses.cpp
  contract/lstm.cpp
  contract/products.cpp
  contract/random.cpp
  contract/updates.cpp
  support/array.cpp
  support/stage.cpp)
dlops_join(dlops_test_loops reference.cpp
  reference/elementwise.cpp
  reference/embedding.cpp
  reference/lines.cpp
  reference/losses.cpp
  reference/lstm.cpp
  reference/products.cpp
  reference/reference.cpp
  reference/updates.cpp)
dlops_test_target(dlops_test_loops -O2)

# The rest would take far longer to optimize than it takes to run.
add_executable(dlops_tests)
dlops_join(dlops_tests conformance.cpp
  conformance/case.cpp
  conformance/dense_test.cpp
  conformance/elementwise_test.cpp
  conformance/embedding_test.cpp
  conformance/gemm_test.cpp
  conformance/gradient_test.cpp
  conformance/lines_test.cpp
  conformance/loss_test.cpp
  conformance/lstm_test.cpp
  conformance/oracle.cpp
  conformance/own_state.cpp
  conformance/suite.cpp
  conformance/suite_test.cpp
  conformance/update_test.cpp
  contract/contract_test.cpp
  contract/elementary_test.cpp
  contract/hashes_test.cpp
  contract/hopper_test.cpp
  contract/pinned.cpp)
dlops_join(dlops_tests core.cpp
  core/bad_input_test.cpp
  core/embedding_argument_test.cpp
  core/embedding_error_test.cpp
  core/index_error_test.cpp
  core/log_test.cpp
  core/lstm_error_test.cpp
  core/math_test.cpp
  core/overlap_test.cpp
  core/policy_test.cpp
  core/registry_test.cpp
  core/scratch_test.cpp
  core/stream_test.cpp
  core/tensor_test.cpp
  core/view_test.cpp
  core/viewed_value_test.cpp
  pitfalls/embedding_test.cpp
  pitfalls/float_mode_test.cpp
  pitfalls/invariance_test.cpp
  pitfalls/loss_test.cpp
  pitfalls/lstm_test.cpp
  pitfalls/narrow_test.cpp
  pitfalls/process_test.cpp
  pitfalls/values_test.cpp)
dlops_join(dlops_tests runtime.cpp
  main.cpp
  ${runtime_tests}
  runtime/every_op_test.cpp
  runtime/framework_test.cpp
  support/allocations.cpp
  support/any_op.cpp
  support/errors.cpp
  support/layouts.cpp
  support/lstm.cpp
  support/precision.cpp
  support/training.cpp
  tuning/choice_test.cpp
  tuning/every_op_test.cpp
  tuning/file_test.cpp
  tuning/known_faults_test.cpp)
dlops_join(dlops_tests sizes.cpp
  sizes/families.cpp
  sizes/growth_test.cpp
  sizes/huge.cpp
  sizes/huge_elements_test.cpp
  sizes/huge_embedding_test.cpp
  sizes/huge_lines_test.cpp
  sizes/huge_product_test.cpp
  sizes/limit_test.cpp)
dlops_test_target(dlops_tests -O0)
target_link_libraries(dlops_tests PRIVATE dlops_test_loops dlpack::dlpack)
if(DLOPS_HAS_CUDA)
  set(gpu_tests
    cuda/embedding_test.cpp cuda/fast_test.cpp cuda/graph_test.cpp cuda/large_test.cpp
    cuda/lstm_test.cpp cuda/memory_test.cpp cuda/nvtx_test.cpp cuda/sharing_test.cpp
    cuda/size_test.cpp cuda/stream_test.cpp cuda/tensor_core_test.cpp cuda/tile_test.cpp
    runtime/busy_stream_test.cpp)
  add_library(nvtx_printer MODULE cuda/nvtx_printer.cpp)
  target_include_directories(nvtx_printer SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  dlops_compile_options(nvtx_printer)
  add_dependencies(dlops_tests nvtx_printer)
  if(DLOPS_HAS_CUDNN)
    list(APPEND gpu_tests cuda/cudnn_test.cpp)
  endif()
  dlops_join(dlops_tests cuda.cpp ${gpu_tests})
  target_link_libraries(dlops_tests PRIVATE CUDA::cudart_static)
else()
  target_sources(dlops_tests PRIVATE support/no_gpu_work.cpp)
endif()

function(dlops_add_test area device)
  add_test(NAME ${area}.${device} COMMAND dlops_tests --warn NoAssertions "[${area}][${device}]")
  dlops_set_test_properties(${area}.${device} ${device})
  if(device STREQUAL gpu)
    set_tests_properties(${area}.gpu PROPERTIES RESOURCE_LOCK gpu)  # some fill its memory
  endif()
endfunction()

foreach(area contract gemm dense lines loss update elementwise embedding lstm gradients core errors
             pitfalls runtime sizes huge)
  dlops_add_test(${area} cpu)
  dlops_add_test(${area} gpu)
endforeach()
set_tests_properties(huge.cpu huge.gpu PROPERTIES SKIP_REGULAR_EXPRESSION "Huge test skipped")
dlops_add_test(suite cpu)
dlops_add_test(tuning cpu)
dlops_add_test(cuda gpu)

if(DLOPS_EXAMPLES)
  add_subdirectory(examples)
endif()
