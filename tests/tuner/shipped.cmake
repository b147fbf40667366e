target_link_libraries(test_tuner PRIVATE tilebook::shipping)
add_dependencies(test_tuner shipped_book)
