add_library(muster_kernel_headers INTERFACE)
target_include_directories(muster_kernel_headers INTERFACE .)
set_target_properties(muster_kernel_headers PROPERTIES MUSTER_TOP_FOLDER kernels)
if(NOT MUSTER_BACKENDS)
  return()
endif()

# The vectorised functions come first, since Clang refuses to clone a function that has already been called.
muster_add_module(muster_backend_cpu backends/cpu muster_backend_v1
  cpu/loops.cpp cpu/embedding.cpp cpu/bf16_pairs.cpp cpu/cpu_backend.cpp cpu/memory.cpp cpu/mpi_collectives.cpp
  cpu/products.cpp cpu/shared_memory.cpp cpu/thread_modes.cpp cpu/tiles.cpp)
target_link_libraries(muster_backend_cpu PRIVATE muster_kernel_headers PkgConfig::OPENMPI OpenMP::OpenMP_CXX ${DNNL_LIBRARY})
target_compile_definitions(muster_backend_cpu PRIVATE OMPI_SKIP_MPICXX)
# Neither changes a result. They let loops with a square root or a comparison vectorise.
target_compile_options(muster_backend_cpu PRIVATE -O3 -fno-math-errno -fno-trapping-math)

if(MUSTER_HAS_CUDA)
  add_library(muster_cuda_host OBJECT
    cuda/background_abort.cpp cuda/cuda_backend.cpp cuda/gpu.cpp cuda/host_table.cpp cuda/matmul.cpp
    cuda/nccl_stream.cpp cuda/streams.cpp)
  target_include_directories(muster_cuda_host SYSTEM PUBLIC ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(muster_cuda_host PUBLIC muster_kernel_headers Threads::Threads)

  muster_add_module(muster_backend_cuda backends/cuda muster_backend_v1 cuda/kernels.cu)
  target_link_libraries(muster_backend_cuda PRIVATE muster_cuda_host CUDA::cudart_static CUDA::cublasLt ${NCCL_LIBRARY})
endif()
