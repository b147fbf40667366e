find_package(GTest REQUIRED)
include(GoogleTest)

add_library(tilebook_test_support STATIC support/disassembly.cpp support/main.cpp support/sandbox.cpp)
target_include_directories(tilebook_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tilebook_test_support PUBLIC tilebook::tuning GTest::gmock)
target_compile_definitions(tilebook_test_support PUBLIC TILEBOOK_BUILD_DIR="${PROJECT_BINARY_DIR}"
                                                        TILEBOOK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
tilebook_configure(tilebook_test_support)
add_dependencies(tilebook_test_support tuner)

# Every *_test.cpp, at any depth, goes into the program of its top folder: db/store/store_test.cpp into test_db. Those that
# need a mock in place of CUDA's driver have a program of their own. Each test has its program's name as a label, or `gpu`
# if its suite's name starts with Gpu; such tests skip themselves where there is none.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
foreach(test ${tests})
  string(REGEX REPLACE "^runner/launch/(cuda)/" "\\1/" name ${test})
  string(REGEX REPLACE "[/.].*" "" name ${name})
  if(NOT TARGET test_${name})
    add_executable(test_${name})
    target_link_libraries(test_${name} PRIVATE tilebook_test_support)
    target_compile_options(test_${name} PRIVATE -O0)  # halves the time to build them
    tilebook_configure(test_${name})
    gtest_discover_tests(test_${name} TEST_FILTER "-Gpu*" DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600 LABELS ${name})
    gtest_discover_tests(test_${name} TEST_FILTER "Gpu*" DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600 LABELS gpu RESOURCE_LOCK gpu)
  endif()
  target_sources(test_${name} PRIVATE ${test})
endforeach()

# Benchmarks, and whatever else a folder needs beyond that.
file(GLOB_RECURSE extras CONFIGURE_DEPENDS *.cmake)
list(FILTER extras EXCLUDE REGEX /node_modules/)
foreach(extra ${extras})
  include(${extra})
endforeach()
