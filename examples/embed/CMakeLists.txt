cmake_minimum_required(VERSION 3.25)
project(fit_line LANGUAGES CXX)

find_package(muster 0.1 REQUIRED)
add_executable(fit_line main.cpp)
target_link_libraries(fit_line PRIVATE muster::muster)
