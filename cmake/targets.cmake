function(tilebook_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # GCC 12 reports impossible overlaps inside std::string (GCC bug 105329).
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict> $<$<BOOL:${TILEBOOK_WERROR}>:-Werror>)
endfunction()

# Makes the library tilebook::NAME from the sources in this folder and in its FOLDERS.
#
# Headers are included by their path from the top, as "db/store/store.hpp". A library sees them through a folder of links
# that holds only its own, so including a part that it does not link fails to compile. Public headers are under
# include/.
function(tilebook_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;PUBLIC;PRIVATE")
  set(target tilebook_${name})
  set(view ${PROJECT_BINARY_DIR}/include/${name})
  file(REMOVE_RECURSE ${view})
  add_library(${target} STATIC)
  add_library(tilebook::${name} ALIAS ${target})
  foreach(folder . ${arg_FOLDERS})
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.hpp)
    target_sources(${target} PRIVATE ${sources})
    foreach(header ${headers})
      cmake_path(GET header PARENT_PATH parent)
      file(MAKE_DIRECTORY ${view}/${parent})
      file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${header} ${view}/${header} SYMBOLIC)
    endforeach()
  endforeach()
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${view}>)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  endif()
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  tilebook_configure(${target})
endfunction()

function(tilebook_use_cuda_headers target)
  if(TILEBOOK_CUDA_INCLUDE)
    target_include_directories(${target} SYSTEM PRIVATE ${TILEBOOK_CUDA_INCLUDE})
    target_compile_definitions(${target} PRIVATE TILEBOOK_WITH_CUDA TILEBOOK_CUDA_INCLUDE="${TILEBOOK_CUDA_INCLUDE}")
  endif()
endfunction()

# Only the sources named hip* see HIP's headers. On the NVIDIA platform those call CUDA directly, so it is linked.
function(tilebook_use_hip target platform)
  if(NOT TILEBOOK_HIP_INCLUDE)
    return()
  endif()
  string(TOUPPER ${platform} platform)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "/hip[^/]*$")
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_DEFINITIONS TILEBOOK_WITH_HIP __HIP_PLATFORM_${platform}__)
  target_include_directories(${target} SYSTEM PRIVATE ${TILEBOOK_HIP_INCLUDE})
  if(platform STREQUAL "NVIDIA")
    # As options, because the driver may be the toolkit's stub, whose folder must stay out of the run path.
    cmake_path(GET TILEBOOK_CUDA_DRIVER PARENT_PATH folder)
    target_link_libraries(${target} PRIVATE ${TILEBOOK_CUDART} -L${folder} -lcuda)
  endif()
endfunction()

# Puts a folder of the source at share/tilebook/NAME, where the tuner finds it in the build folder as in an installation.
function(tilebook_share name folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tilebook)
  file(RELATIVE_PATH target ${PROJECT_BINARY_DIR}/share/tilebook ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  file(CREATE_LINK ${target} ${PROJECT_BINARY_DIR}/share/tilebook/${name} SYMBOLIC)
endfunction()
