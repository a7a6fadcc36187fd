dlops_require(CLI11 libcli11-dev CONFIG)

# The whole command, which the tests also link with faults of their own.
add_library(dlops_command_objects OBJECT stage.cpp)
# The library does the work. Only stage.cpp has loops over elements.
dlops_join(dlops_command_objects all.cpp info.cpp main.cpp problems.cpp selftest.cpp OPTIONS -O0)
target_link_libraries(dlops_command_objects
  PUBLIC dlops::dlops PRIVATE CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
dlops_compile_options(dlops_command_objects)

add_executable(dlops_command)
target_link_libraries(dlops_command PRIVATE dlops_command_objects)
dlops_compile_options(dlops_command)
set_target_properties(dlops_command PROPERTIES
  OUTPUT_NAME dlops RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

if(DLOPS_INSTALL)
  include(GNUInstallDirs)
  file(RELATIVE_PATH library_folder "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_property(TARGET dlops_command APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${library_folder}")
  install(TARGETS dlops_command)
endif()
