target_link_libraries(test_tuner PRIVATE tilebook::shipping)
