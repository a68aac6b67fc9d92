# A user's project: the Kokkos example, against an installed adtape.
cmake_minimum_required(VERSION 3.16)
project(fit CXX)

find_package(adtape 0.1 REQUIRED)

# Debian's Kokkos is part of Trilinos, and its CMake package names a wrong include path.
find_library(DEBIAN_KOKKOS trilinos_kokkoscore)
if(DEBIAN_KOKKOS AND NOT Kokkos_ROOT)
  add_library(Kokkos::kokkos INTERFACE IMPORTED)
  target_include_directories(Kokkos::kokkos INTERFACE /usr/include/trilinos)
  target_link_libraries(Kokkos::kokkos INTERFACE "${DEBIAN_KOKKOS}")
else()
  find_package(Kokkos REQUIRED)
endif()

add_executable(kokkos_fit ../../../examples/kokkos_fit.cpp)
target_compile_features(kokkos_fit PRIVATE cxx_std_17)
target_link_libraries(kokkos_fit PRIVATE adtape::adtape Kokkos::kokkos)
