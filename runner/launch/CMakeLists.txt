tilebook_library(launch PUBLIC tilebook::lookup Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
tilebook_use_cuda_headers(tilebook_launch)
tilebook_use_hip(tilebook_launch ${TILEBOOK_HIP_PLATFORM})

# The C interface, libtilebook.so. It is never unloaded, because its threads and kernels outlive every handle.
add_library(tilebook_c SHARED c/interface.cpp)
add_library(tilebook::c ALIAS tilebook_c)
set_target_properties(tilebook_c PROPERTIES OUTPUT_NAME tilebook VERSION ${PROJECT_VERSION} SOVERSION 0)
target_compile_definitions(tilebook_c PRIVATE TILEBOOK_VERSION="${PROJECT_VERSION}")
target_include_directories(tilebook_c PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tilebook_c PRIVATE tilebook::launch)
target_link_options(tilebook_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c/exports.map LINKER:-z,nodelete)
tilebook_configure(tilebook_c)
set_property(TARGET tilebook_c PROPERTY INTERFACE_COMPILE_FEATURES "")
