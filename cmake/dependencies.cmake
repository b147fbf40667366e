find_package(Threads REQUIRED)
find_package(SQLite3 REQUIRED)
if(TILEBOOK_PARTS STREQUAL "lookup")
  return()
endif()

# Only CUDA's headers are needed to build: the driver and NVRTC are loaded when the program asks for them.
find_path(TILEBOOK_CUDA_INCLUDE nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${PROJECT_SOURCE_DIR}/.tools/cuda
          PATH_SUFFIXES include targets/x86_64-linux/include)
if(TILEBOOK_CUDA_INCLUDE)
  message(STATUS "CUDA back end: headers in ${TILEBOOK_CUDA_INCLUDE}")
else()
  message(STATUS "CUDA back end: left out, because nvrtc.h was not found (set CUDA_HOME)")
endif()

if(NOT TILEBOOK_PARTS STREQUAL "all")
  return()
endif()

find_package(fmt REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(benchmark REQUIRED)
find_package(Boost REQUIRED COMPONENTS program_options)
find_library(TILEBOOK_XXHASH xxhash REQUIRED)
