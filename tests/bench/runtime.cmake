foreach(bench lookup_bench launch_bench)
  add_executable(${bench} ${CMAKE_CURRENT_LIST_DIR}/${bench}.cpp)
  target_link_libraries(${bench} PRIVATE tilebook::db tilebook::launch)
  tilebook_configure(${bench})
endforeach()
tilebook_use_cuda_headers(launch_bench)

# All of the lookup library as a stripped shared object, which lookup_bench weighs.
add_library(lookup_alone MODULE $<TARGET_OBJECTS:tilebook_lookup> $<FILTER:$<TARGET_OBJECTS:tilebook_core>,EXCLUDE,/hash>)
set_property(TARGET lookup_alone PROPERTY LINKER_LANGUAGE CXX)
target_link_libraries(lookup_alone PRIVATE SQLite::SQLite3 Threads::Threads)
target_link_options(lookup_alone PRIVATE -s LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/lookup_alone.map)
add_dependencies(lookup_bench lookup_alone)
