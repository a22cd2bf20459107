cmake_minimum_required(VERSION 3.25)
project(own_kernel LANGUAGES CXX CUDA)

find_package(muster 0.2 REQUIRED)
find_package(CUDAToolkit REQUIRED)

# The kernel has a file of its own, since Muster's headers need C++20, which older releases of CMake cannot ask of nvcc.
add_library(fill STATIC fill.cu)
target_link_libraries(fill PUBLIC CUDA::cudart_static)

add_executable(own_kernel main.cpp)
target_link_libraries(own_kernel PRIVATE fill muster::muster)
