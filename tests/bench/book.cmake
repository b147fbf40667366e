add_executable(book_bench ${CMAKE_CURRENT_LIST_DIR}/book_bench.cpp)
target_link_libraries(book_bench PRIVATE tilebook_test_support)
tilebook_configure(book_bench)
