tilebook_library(shipping PUBLIC tilebook::runner)

add_executable(make_shipped_book program/main.cpp)
target_link_libraries(make_shipped_book PRIVATE tilebook::shipping)
tilebook_configure(make_shipped_book)

set(book ${PROJECT_BINARY_DIR}/share/tilebook/shipped.db)
file(GLOB lists CONFIGURE_DEPENDS *.tsv)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/variants/kernels/*)
add_custom_command(
  OUTPUT ${book}
  COMMAND ${CMAKE_COMMAND} -E env TILEBOOK_CACHE=${PROJECT_BINARY_DIR}/test-cache $<TARGET_FILE:make_shipped_book> ${book} ${lists}
  DEPENDS make_shipped_book ${lists} ${kernels}
  COMMENT "Making the shipped book"
  VERBATIM)
add_custom_target(shipped_book ALL DEPENDS ${book})
