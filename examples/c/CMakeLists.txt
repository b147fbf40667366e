cmake_minimum_required(VERSION 3.22)
project(c_example LANGUAGES C)

if(NOT TARGET tilebook::c)
  find_package(tilebook REQUIRED)
endif()

add_executable(c_example main.c)
target_link_libraries(c_example PRIVATE tilebook::c)
