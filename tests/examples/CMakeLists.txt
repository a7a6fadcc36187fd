if(NOT TARGET train_mlp)
  return()
endif()
dlops_require(Python3 python3 3.10 COMPONENTS Interpreter)

function(dlops_add_example_tests program)
  string(TOUPPER ${program} variable)
  foreach(case IN LISTS ARGN)
    add_test(NAME ${program}.${case}
      COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_${program}.py" -v ${case})
    set_tests_properties(${program}.${case} PROPERTIES
      ENVIRONMENT "${variable}=$<TARGET_FILE:${program}>;OMP_WAIT_POLICY=passive"
      SKIP_REGULAR_EXPRESSION "OK \\(skipped="
      LABELS examples
      TIMEOUT 600)
    if(case STREQUAL Gpu OR case STREQUAL FashionMnist)
      set_tests_properties(${program}.${case} PROPERTIES RUN_SERIAL ON)  # the whole GPU or CPU
    endif()
  endforeach()
endfunction()

dlops_add_example_tests(train_lm Training Texts Checkpoints BadCheckpoints Narrow Gpu)
dlops_add_example_tests(train_mlp Training Reproducibility Narrow Gpu FileNames BadFiles BadFlags)
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT DLOPS_SANITIZE)
  dlops_add_example_tests(train_mlp FashionMnist)
endif()
