# What pip builds: all of Tilebook, installed inside the Python package.
cmake_minimum_required(VERSION 3.22)
project(tilebook_wheel LANGUAGES NONE)
cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH top)

set(finished "$ENV{TILEBOOK_BUILD_DIR}")
if(finished)
  cmake_path(ABSOLUTE_PATH finished BASE_DIRECTORY ${top})
  foreach(part bin/tuner lib/libtilebook.so share/tilebook/shipped.db)
    if(NOT EXISTS ${finished}/${part})
      message(FATAL_ERROR "TILEBOOK_BUILD_DIR has no ${part}. Finish that build with:\n  cmake --build ${finished}\n")
    endif()
  endforeach()
  install(SCRIPT ${finished}/cmake_install.cmake)
  return()
endif()

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  include(${top}/cmake/packages.cmake)
  tilebook_stop_for(g++ ${tilebook_packages})  # without a compiler, nothing shows which libraries are there
endif()

set(TILEBOOK_PARTS all CACHE STRING "")
set(TILEBOOK_INSTALL ON CACHE BOOL "")
add_subdirectory(${top} tilebook)

if(EXISTS /dev/nvidiactl AND NOT TILEBOOK_CUDA_INCLUDE)
  message(FATAL_ERROR "This machine has an NVIDIA GPU, and no CUDA toolkit was found to build for it. "
                      "Install CUDA 12 or later, and set CUDA_HOME to it.")
endif()
