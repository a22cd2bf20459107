cmake_minimum_required(VERSION 3.25)
project(two_jobs LANGUAGES CXX)

find_package(muster 0.2 REQUIRED)
add_executable(two_jobs main.cpp)
target_link_libraries(two_jobs PRIVATE muster::muster)
