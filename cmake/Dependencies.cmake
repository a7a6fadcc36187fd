# find_package, with a message that says what to install.
macro(dlops_require package debian_package)
  find_package(${package} QUIET ${ARGN})
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "dlops needs ${package}, which was not found. On Debian or Ubuntu, run:\n"
                        "  sudo apt-get install ${debian_package}")
  endif()
endmacro()

dlops_require(Threads libc6-dev)
dlops_require(OpenMP "g++ (or, for clang, libomp-dev)" COMPONENTS CXX)
dlops_require(fmt libfmt-dev CONFIG)
dlops_require(spdlog libspdlog-dev CONFIG)
dlops_require(nlohmann_json nlohmann-json3-dev CONFIG)
dlops_require(hwy libhwy-dev CONFIG)
