# An example with a CMakeLists.txt also builds by itself, against an installed Tilebook.
file(GLOB projects CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(project ${projects})
  cmake_path(GET project PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
