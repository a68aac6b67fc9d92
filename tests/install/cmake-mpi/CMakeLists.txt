# A user's project: the MPI example, against an installed adtape.
cmake_minimum_required(VERSION 3.16)
project(diffusion C)

find_package(adtape 0.1 REQUIRED COMPONENTS mpi)

add_executable(mpi_diffusion ../../../examples/mpi_diffusion.c)
target_link_libraries(mpi_diffusion PRIVATE adtape::mpi m)
