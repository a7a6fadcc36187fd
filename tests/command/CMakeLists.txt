if(NOT TARGET dlops_command)
  return()
endif()
dlops_require(Python3 python3 3.10 COMPONENTS Interpreter)

add_executable(dlops_faulty_command faults.cpp)
target_link_libraries(dlops_faulty_command PRIVATE dlops_command_objects)
dlops_compile_options(dlops_faulty_command)
target_compile_options(dlops_faulty_command PRIVATE -O0)

set(variables
  DLOPS_COMMAND=$<TARGET_FILE:dlops_command>
  DLOPS_FAULTY_COMMAND=$<TARGET_FILE:dlops_faulty_command>
  DLOPS_VERSION=${PROJECT_VERSION}
  OMP_WAIT_POLICY=passive)
set(cases Usage Info Selftest Faults Gpu)
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT DLOPS_SANITIZE)
  list(APPEND cases Soak)  # its large product takes 17 billion multiply-adds
endif()
foreach(case IN LISTS cases)
  add_test(NAME command.${case}
    COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_command.py" -v ${case})
  set_tests_properties(command.${case} PROPERTIES
    ENVIRONMENT "${variables}"
    SKIP_REGULAR_EXPRESSION "OK \\(skipped="
    LABELS command
    TIMEOUT 600)
endforeach()
set_tests_properties(command.Gpu PROPERTIES RESOURCE_LOCK gpu)
set_tests_properties(command.Faults PROPERTIES COST 100)  # so that the longest starts first
