# Run on installing: copies what `library` needs, but for the C and C++ run times, to its side.
file(GET_RUNTIME_DEPENDENCIES LIBRARIES "${library}" RESOLVED_DEPENDENCIES_VAR needed
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+)\\.so")
foreach(file IN LISTS needed)
  cmake_path(GET file FILENAME name)
  file(COPY_FILE "${file}" "${CMAKE_INSTALL_PREFIX}/dlops/lib/${name}")
endforeach()
