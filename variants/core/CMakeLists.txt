tilebook_library(core)

# The element types are public too, as <tilebook/dtype.hpp>.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/core/tilebook)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/dtype.hpp ${PROJECT_BINARY_DIR}/include/core/tilebook/dtype.hpp SYMBOLIC)
