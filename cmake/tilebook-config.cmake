include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(SQLite3)
include("${CMAKE_CURRENT_LIST_DIR}/tilebook-targets.cmake")
