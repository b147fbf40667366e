tilebook_library(core)

# The hashes need xxHash's header, which a program that only looks winners up can do without.
if(TILEBOOK_PARTS STREQUAL "lookup")
  set_property(SOURCE hash.cpp PROPERTY HEADER_FILE_ONLY ON)
else()
  target_include_directories(tilebook_core SYSTEM PRIVATE ${TILEBOOK_XXHASH_INCLUDE})
endif()

# The element types are public too, as <tilebook/dtype.hpp>.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/core/tilebook)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/dtype.hpp ${PROJECT_BINARY_DIR}/include/core/tilebook/dtype.hpp SYMBOLIC)

# These only read and write text, so their size in the lookup library matters more than their speed.
set_source_files_properties(expr_parser.cpp recipe_text.cpp target.cpp traits.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
