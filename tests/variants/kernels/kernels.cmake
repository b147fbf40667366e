target_include_directories(test_variants PRIVATE ${PROJECT_SOURCE_DIR}/variants/kernels ${PROJECT_SOURCE_DIR}/variants/kernels/include)
