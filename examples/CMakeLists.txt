dlops_require(CLI11 libcli11-dev CONFIG)
dlops_require(ZLIB zlib1g-dev)

# The models and their training steps, which the benchmarks time too.
add_library(dlops_example_models INTERFACE)
target_include_directories(dlops_example_models INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(dlops_example_models INTERFACE dlops::dlops)

add_library(dlops_example_support STATIC common/flags.cpp)
dlops_join(dlops_example_support files.cpp common/idx.cpp common/image_set.cpp common/reader.cpp)
target_include_directories(dlops_example_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(dlops_example_support PUBLIC dlops::dlops PRIVATE CLI11::CLI11 ZLIB::ZLIB)
dlops_compile_options(dlops_example_support)
# Optimising CLI11 and JSON takes several times as long as compiling them, and they hardly run.
set_source_files_properties(common/flags.cpp lm/safetensors.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(train_mlp train_mlp.cpp)
target_link_libraries(train_mlp PRIVATE dlops_example_models dlops_example_support fmt::fmt-header-only)
dlops_compile_options(train_mlp)

add_executable(train_lm lm/safetensors.cpp)
dlops_join(train_lm all.cpp train_lm.cpp lm/checkpoint.cpp lm/replacement.cpp lm/text.cpp)
target_link_libraries(train_lm PRIVATE
  dlops_example_support fmt::fmt-header-only nlohmann_json::nlohmann_json)
dlops_compile_options(train_lm)

# The library does the work, and optimising fmt is slow. The last -O counts.
target_compile_options(train_mlp PRIVATE -O1 ${cold_code})
target_compile_options(train_lm PRIVATE -O1 ${cold_code})
