add_library(muster_kernel_headers INTERFACE)
target_include_directories(muster_kernel_headers INTERFACE .)

muster_add_module(muster_backend_cpu backends/cpu muster_backend_v1 cpu/cpu_backend.cpp cpu/loops.cpp cpu/mpi_collectives.cpp)
target_link_libraries(muster_backend_cpu PRIVATE muster_kernel_headers PkgConfig::OPENMPI OpenMP::OpenMP_CXX ${DNNL_LIBRARY})
target_compile_definitions(muster_backend_cpu PRIVATE OMPI_SKIP_MPICXX)
# Neither changes a result. They let loops with a square root or a comparison vectorise.
target_compile_options(muster_backend_cpu PRIVATE -O3 -fno-math-errno -fno-trapping-math)

if(MUSTER_HAS_CUDA)
  muster_add_module(muster_backend_cuda backends/cuda muster_backend_v1
    cuda/cuda_backend.cpp cuda/kernels.cu cuda/matmul.cpp cuda/nccl_stream.cpp)
  target_include_directories(muster_backend_cuda SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(muster_backend_cuda PRIVATE muster_kernel_headers CUDA::cudart_static CUDA::cublasLt ${NCCL_LIBRARY})
endif()
