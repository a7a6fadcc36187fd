# The manual's C++ blocks are compiled, its programs are run, and its links are followed.
if(DLOPS_SANITIZE)
  return()
endif()
dlops_require(Python3 python3 3.10 COMPONENTS Interpreter)
dlops_require(dlpack libdlpack-dev CONFIG)

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS extract.py pages.py ${pages})
execute_process(
  COMMAND "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/extract.py"
          "${CMAKE_CURRENT_BINARY_DIR}" ${pages}
  OUTPUT_VARIABLE programs
  COMMAND_ERROR_IS_FATAL ANY)

function(dlops_docs_target target)
  dlops_compile_options(${target})
  target_compile_options(${target} PRIVATE -O0 -Werror)
  target_link_libraries(${target} PRIVATE dlops::dlops)
endfunction()

# Never linked, since a snippet may declare functions that are the reader's to write.
add_library(docs_snippets OBJECT "${CMAKE_CURRENT_BINARY_DIR}/snippets.cpp")
dlops_docs_target(docs_snippets)
target_link_libraries(docs_snippets PRIVATE dlpack::dlpack)

foreach(program IN LISTS programs)
  add_executable(docs_${program} "${CMAKE_CURRENT_BINARY_DIR}/${program}.cpp")
  dlops_docs_target(docs_${program})
  add_test(NAME docs.${program} COMMAND docs_${program})
  set_tests_properties(docs.${program} PROPERTIES LABELS docs RESOURCE_LOCK gpu TIMEOUT 600)
  file(READ "${CMAKE_CURRENT_BINARY_DIR}/${program}.regex" output)
  if(NOT output STREQUAL "")
    set_tests_properties(docs.${program} PROPERTIES PASS_REGULAR_EXPRESSION "${output}")
  endif()
endforeach()

add_test(NAME docs.links
  COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/check_links.py" ${pages})
set_tests_properties(docs.links PROPERTIES LABELS docs)
