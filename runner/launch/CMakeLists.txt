tilebook_library(launch PUBLIC tilebook::lookup Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
tilebook_use_cuda_headers(tilebook_launch)
