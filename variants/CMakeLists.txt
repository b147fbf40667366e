tilebook_library(variants FOLDERS manifest PUBLIC tilebook::core fmt::fmt
                 PRIVATE tomlplusplus::tomlplusplus ${TILEBOOK_XXHASH})

# The tuner looks for its kernels in ../share/tilebook, in the build folder as in an installation.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tilebook)
file(RELATIVE_PATH kernels ${PROJECT_BINARY_DIR}/share/tilebook ${CMAKE_CURRENT_SOURCE_DIR}/kernels)
file(CREATE_LINK ${kernels} ${PROJECT_BINARY_DIR}/share/tilebook/kernels SYMBOLIC)
