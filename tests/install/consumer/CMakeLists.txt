# A user's project. The checks add first.c, from the README.
cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_package(adtape 0.1 REQUIRED)

foreach(name first batch colour)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE adtape::adtape)
endforeach()
