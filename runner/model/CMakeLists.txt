tilebook_library(model FOLDERS amdgcn ptx PUBLIC tilebook::runner PRIVATE Boost::context nlohmann_json::nlohmann_json)

# A fault is thrown on a fiber's stack, where AddressSanitizer cannot clear the marks of unwound frames, and then trips on them.
if(CMAKE_CXX_FLAGS MATCHES "sanitize=address")
  target_compile_options(tilebook_model PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=asan-stack=0>)
endif()

# The engine defines what the model's device headers declare. Their u8, i64 ... are also the names of DTypes.
target_include_directories(tilebook_model PRIVATE headers ${PROJECT_SOURCE_DIR}/variants/kernels/include)
target_compile_options(tilebook_model PRIVATE -Wno-shadow)
tilebook_share(model headers)

# Only kernels call the instructions, so a program must be told to keep them and to export them.
target_link_options(tilebook_model INTERFACE LINKER:--whole-archive,$<TARGET_FILE:tilebook_model>,--no-whole-archive
                    LINKER:--dynamic-list=${CMAKE_CURRENT_SOURCE_DIR}/exports.list)
