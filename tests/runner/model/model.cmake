target_link_libraries(test_runner PRIVATE tilebook::model)
