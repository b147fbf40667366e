find_package(GTest REQUIRED)
include(GoogleTest)

add_library(tilebook_test_support STATIC support/disassembly.cpp support/main.cpp support/sandbox.cpp)
target_include_directories(tilebook_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tilebook_test_support PUBLIC tilebook::tuning GTest::gmock)
target_compile_definitions(tilebook_test_support PUBLIC TILEBOOK_BUILD_DIR="${PROJECT_BINARY_DIR}"
                                                        TILEBOOK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
tilebook_configure(tilebook_test_support)
add_dependencies(tilebook_test_support tuner)

# Makes the program test_NAME from the *_test.cpp files of tests/NAME. Suites whose names start with Gpu get the label
# `gpu`, and skip themselves where there is none.
function(tilebook_tests name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*_test.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE tilebook_test_support)
  target_compile_options(test_${name} PRIVATE -O0)  # halves the time to build them
  tilebook_configure(test_${name})
  gtest_discover_tests(test_${name} TEST_FILTER "-Gpu*" DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
  gtest_discover_tests(test_${name} TEST_FILTER "Gpu*" DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600 LABELS gpu RESOURCE_LOCK gpu)
endfunction()

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM tests REPLACE "/.*" "")
list(REMOVE_DUPLICATES tests)
foreach(name ${tests})
  tilebook_tests(${name})
endforeach()

# Benchmarks, and whatever else a folder needs beyond that.
file(GLOB extras CONFIGURE_DEPENDS */*.cmake)
foreach(extra ${extras})
  include(${extra})
endforeach()
