target_include_directories(test_kernels PRIVATE ${PROJECT_SOURCE_DIR}/variants/kernels/include)
