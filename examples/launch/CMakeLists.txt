cmake_minimum_required(VERSION 3.22)
project(launch_example LANGUAGES CXX)

if(NOT TARGET tilebook::launch)
  find_package(tilebook REQUIRED)
endif()

add_executable(launch_example main.cpp)
target_link_libraries(launch_example PRIVATE tilebook::launch)
