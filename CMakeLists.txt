cmake_minimum_required(VERSION 3.25)
project(muster VERSION 0.1.0 LANGUAGES C CXX)

option(MUSTER_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(MUSTER_BACKENDS "Build the kernel backends, which only training needs" ON)
option(MUSTER_CUDA "Build the CUDA backend if the toolkit and NCCL are found" ON)
option(MUSTER_UNITY_BUILD "Compile each folder as one file, which takes a third of the time" ON)
option(MUSTER_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# Most of a file's compile time goes into the standard library's headers and templates, which a folder's files share.
set(CMAKE_UNITY_BUILD ${MUSTER_UNITY_BUILD})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)  # CUDA and MPI are often outside the loader's path.
set(CMAKE_COMPILE_WARNING_AS_ERROR ${MUSTER_WARNINGS_AS_ERRORS})
# Aggregates are initialised by naming the fields that matter.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wno-missing-field-initializers>")
# GCC 12 sees overlaps in std::string that are not there (its bug 105651).
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)
endif()

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(kernels)
add_subdirectory(core)
add_subdirectory(plugins)
add_subdirectory(trainer)
add_subdirectory(rehearsal)
add_subdirectory(cli)
include(cmake/install.cmake)
if(MUSTER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
