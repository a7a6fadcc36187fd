# dlops_join(<target> <unit> <sources>... [OPTIONS ...] [DEFINITIONS ...] [PER_CPU_TARGET])
#
# Compiles the sources as one file, because parsing the standard and CUDA headers is most of what
# each would cost alone. CMake's own unity builds take neither CUDA nor Highway's sources, which
# PER_CPU_TARGET has compiled once for each vector target.
function(dlops_join target unit)
  cmake_parse_arguments(PARSE_ARGV 2 unit "PER_CPU_TARGET" "" "OPTIONS;DEFINITIONS")
  set(sources ${unit_UNPARSED_ARGUMENTS})
  # The same below any top project, so that ccache can share the objects.
  set(joined "${CMAKE_BINARY_DIR}/dlops-joined/${target}.${unit}")

  set(text "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    string(APPEND text "#include \"${source}\"\n")
  endforeach()
  if(unit_PER_CPU_TARGET)
    set(text "#define HWY_TARGET_INCLUDE \"dlops-joined/${target}.${unit}\"\n#include <hwy/foreach_target.h>\n${text}")
    set_property(SOURCE "${joined}" PROPERTY INCLUDE_DIRECTORIES "${CMAKE_BINARY_DIR}")
  endif()
  file(CONFIGURE OUTPUT "${joined}" CONTENT "${text}" @ONLY)

  target_sources(${target} PRIVATE "${joined}")
  set_property(TARGET ${target} APPEND PROPERTY DLOPS_JOINED_SOURCES ${sources})
  set_source_files_properties("${joined}" PROPERTIES
    COMPILE_OPTIONS "${unit_OPTIONS}" COMPILE_DEFINITIONS "${unit_DEFINITIONS}")
endfunction()
