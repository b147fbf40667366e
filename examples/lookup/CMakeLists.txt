cmake_minimum_required(VERSION 3.22)
project(lookup_example LANGUAGES CXX)

if(NOT TARGET tilebook::lookup)
  find_package(tilebook REQUIRED)
endif()

add_executable(lookup_example main.cpp)
target_link_libraries(lookup_example PRIVATE tilebook::lookup)
