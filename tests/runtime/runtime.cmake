target_link_libraries(test_runtime PRIVATE tilebook::c)
