# Whatever `muster` itself needs is header-only or static, so that it starts in an image that has none of it.
set(Boost_USE_STATIC_LIBS ON)
set(ZLIB_USE_STATIC_LIBS ON)
find_package(Boost 1.81 REQUIRED COMPONENTS program_options)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(spdlog REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)
find_library(SODIUM_LIBRARY libsodium.a REQUIRED)

# These go into libraries that are loaded when first wanted.
pkg_check_modules(PMIX REQUIRED IMPORTED_TARGET pmix)
pkg_check_modules(OPENMPI REQUIRED IMPORTED_TARGET ompi-c)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_library(DNNL_LIBRARY dnnl REQUIRED)

if(MUSTER_CUDA)
  find_package(CUDAToolkit 12 QUIET)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(MUSTER_CUDA AND CUDAToolkit_FOUND AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  set(MUSTER_HAS_CUDA ON)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  # The last keeps its PTX, which newer GPUs compile when they first load it.
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "CUDA architectures")
  set(CMAKE_CUDA_STANDARD 17)  # CMake 3.25.1 does not know how to ask nvcc for 20.
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
else()
  message(NOTICE "This build is CPU-only: the CUDA backend needs MUSTER_CUDA, CUDA 12 or newer, and NCCL")
endif()
