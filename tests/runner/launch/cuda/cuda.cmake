tilebook_use_cuda_headers(test_cuda)
if(TILEBOOK_CUDA_INCLUDE)
  # In a folder of its own, so that no other program takes it for the driver.
  add_library(mock_cuda SHARED runner/launch/cuda/mock/driver.cpp runner/launch/cuda/mock/runtime.cpp)
  set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock-cuda)
  tilebook_use_cuda_headers(mock_cuda)
  tilebook_configure(mock_cuda)
  target_link_libraries(test_cuda PRIVATE mock_cuda)
endif()
