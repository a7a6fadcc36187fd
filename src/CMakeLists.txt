# Always shared, so that a program that links dlops sees none of its dependencies.
add_library(dlops SHARED core/log.cpp tuning/file.cpp)
add_library(dlops::dlops ALIAS dlops)
dlops_join(dlops core.cpp
  core/bad_index.cpp
  core/call.cpp
  core/checker.cpp
  core/dlpack.cpp
  core/layout.cpp
  core/libraries.cpp
  core/lowering/copy.cpp
  core/lowering/embedding.cpp
  core/lowering/lines.cpp
  core/lowering/log_softmax.cpp
  core/lowering/loss.cpp
  core/lowering/lstm.cpp
  core/lowering/lstm_backward.cpp
  core/lowering/lstm_forward.cpp
  core/lowering/parameters.cpp
  core/lowering/product.cpp
  core/ops/activation.cpp
  core/ops/checksum.cpp
  core/ops/copy.cpp
  core/ops/dense.cpp
  core/ops/embedding.cpp
  core/ops/embedding_bag.cpp
  core/ops/gemm.cpp
  core/ops/log_softmax.cpp
  core/ops/loss.cpp
  core/ops/lstm.cpp
  core/ops/optimizer.cpp
  core/ops/random.cpp
  core/ops/sum.cpp
  core/ops/table_checks.cpp
  core/overlap.cpp
  core/registry.cpp
  core/selection.cpp
  core/settings.cpp
  core/text.cpp
  OPTIONS ${cold_code} DEFINITIONS DLOPS_VERSION="${PROJECT_VERSION}")
dlops_join(dlops runtime.cpp
  runtime/arena.cpp
  runtime/event.cpp
  runtime/framework.cpp
  runtime/future.cpp
  runtime/graph.cpp
  runtime/health.cpp
  runtime/ledger.cpp
  runtime/memory.cpp
  runtime/pool.cpp
  runtime/prefetcher.cpp
  runtime/staging.cpp
  runtime/stream.cpp
  runtime/stream_pool.cpp
  runtime/tensor.cpp
  runtime/timeline.cpp
  runtime/transfer.cpp
  runtime/verification.cpp
  tuning/choices.cpp
  tuning/contest.cpp
  tuning/lstm_trial.cpp
  tuning/problem.cpp
  tuning/stand_in.cpp
  tuning/trial_buffer.cpp
  OPTIONS ${cold_code})

# A minor release may append a field to an op, after which programs need a rebuild.
set_target_properties(dlops PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
  CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_features(dlops INTERFACE cxx_std_20)
target_include_directories(dlops
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(dlops PRIVATE fmt::fmt nlohmann_json::nlohmann_json
  spdlog::spdlog_header_only Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(dlops PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions)
dlops_compile_options(dlops)
# Optimising spdlog and the JSON library would take half a minute, and they hardly run.
set_source_files_properties(tuning/file.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(core/log.cpp PROPERTIES COMPILE_OPTIONS "${cold_code}")
# GCC on x86 clears small structs with `rep stos`, which would take a third of a small call's time.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mstringop-strategy=libcall DLOPS_HAS_STRINGOP_STRATEGY)
if(DLOPS_HAS_STRINGOP_STRATEGY)
  target_compile_options(dlops PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-mstringop-strategy=libcall>)
endif()

include(cpu/sources.cmake)
if(DLOPS_HAS_CUDA)
  include(cuda/sources.cmake)
else()
  target_sources(dlops PRIVATE core/no_cuda.cpp)
endif()
