# Sets DLOPS_HAS_CUDA, DLOPS_HAS_CUBLAS and DLOPS_HAS_CUDNN.

# Settles an ON, OFF or AUTO option. A macro, so that it sets the caller's variable.
macro(dlops_settle part found advice)
  set(DLOPS_HAS_${part} OFF)
  if(DLOPS_${part} AND ${found})
    set(DLOPS_HAS_${part} ON)
  elseif(DLOPS_${part} STREQUAL "AUTO")
    message(STATUS "dlops: building without ${part}. To add it, ${advice}.")
  elseif(DLOPS_${part})
    message(FATAL_ERROR "DLOPS_${part} is ON, but it was not found. To add it, ${advice}.")
  endif()
endmacro()

# Lets dlops open one of NVIDIA's libraries, which usually lie outside the loader's paths.
function(dlops_opens library)
  cmake_path(GET library PARENT_PATH folder)
  if(NOT folder MATCHES "^(/usr)?/lib(64|/${CMAKE_LIBRARY_ARCHITECTURE})?$")
    set_property(TARGET dlops APPEND PROPERTY BUILD_RPATH "${folder}")
    set_property(TARGET dlops APPEND PROPERTY INSTALL_RPATH "${folder}")
  endif()
endfunction()

if(DLOPS_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    # Before the language is enabled, so that AUTO can pass over a toolkit that is too old.
    execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE dlops_nvcc_banner)
    if(dlops_nvcc_banner MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_GREATER_EQUAL 12.5)
      set(dlops_nvcc_found ON)
    endif()
  endif()
endif()
dlops_settle(CUDA dlops_nvcc_found
  "install the CUDA Toolkit 12.5 or newer (developer.nvidia.com/cuda-downloads) and put nvcc on PATH")
if(NOT DLOPS_HAS_CUDA)
  return()
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Newer cards compile the last one's PTX when they first load it.
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90")
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CACHE STRING "GPU architectures")
  endif()
endif()
enable_language(CUDA)
# CMake 3.25.1 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
dlops_require(CUDAToolkit "cuda-toolkit (from NVIDIA's repository)" 12.5)

if(TARGET CUDA::cublas AND EXISTS "${CUDA_cublas_LIBRARY}")
  set(dlops_cublas_found ON)
endif()
dlops_settle(CUBLAS dlops_cublas_found "install libcublas-dev from NVIDIA's repository")

if(DLOPS_CUDNN)
  list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")
  find_package(CUDNN 9 QUIET)
endif()
dlops_settle(CUDNN CUDNN_FOUND "install cudnn9-cuda-13 from NVIDIA's repository, or set CUDNN_ROOT")
