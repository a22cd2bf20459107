// cuBLASLt's column-major layouts, transpositions, types and epilogues, as plain loops.
#include <cublasLt.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <tuple>

#include "memory.hpp"

namespace {

struct Layout {
  cudaDataType_t type;
  std::size_t rows;
  std::size_t columns;
  std::size_t leading;

  [[nodiscard]] bool fits(const void* memory) const {
    return stand_in::is_allocated(memory, (leading * (columns - 1) + rows) * (type == CUDA_R_32F ? 4 : 2));
  }
  [[nodiscard]] float at(const void* memory, std::size_t row, std::size_t column) const {
    const std::size_t index = column * leading + row;
    return type == CUDA_R_32F ? static_cast<const float*>(memory)[index]
                              : __bfloat162float(static_cast<const __nv_bfloat16*>(memory)[index]);
  }
  void set(void* memory, std::size_t row, std::size_t column, float value) const {
    const std::size_t index = column * leading + row;
    if (type == CUDA_R_32F) static_cast<float*>(memory)[index] = value;
    if (type != CUDA_R_32F) static_cast<__nv_bfloat16*>(memory)[index] = __float2bfloat16(value);
  }
};

struct Operation {
  cublasComputeType_t compute;
  cublasOperation_t a = CUBLAS_OP_N;
  cublasOperation_t b = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

const Layout& layout(cublasLtMatrixLayout_t handle) { return *reinterpret_cast<const Layout*>(handle); }

template <class T>
cublasStatus_t assign(T& attribute, const void* value, std::size_t size) {
  if (size != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;  // NOLINT(bugprone-sizeof-expression)
  std::memcpy(static_cast<void*>(&attribute), value, size);
  return CUBLAS_STATUS_SUCCESS;
}

bool is_valid(const Operation& operation, const Layout& a, const Layout& b, const Layout& d) {
  const bool flip_a = operation.a == CUBLAS_OP_T;
  const bool flip_b = operation.b == CUBLAS_OP_T;
  const bool types = a.type == b.type && (d.type == a.type || d.type == CUDA_R_32F) &&
                     (operation.compute == CUBLAS_COMPUTE_32F || a.type == CUDA_R_32F);
  return types && (flip_a ? a.columns : a.rows) == d.rows && (flip_b ? b.rows : b.columns) == d.columns &&
         (flip_a ? a.rows : a.columns) == (flip_b ? b.columns : b.rows);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
const char* cublasLtGetStatusString(cublasStatus_t) { return "refused by the stand-in"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t*) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t*) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void*,
                                                    std::size_t size) {
  return size == (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4) ? CUBLAS_STATUS_SUCCESS
                                                                                 : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type, std::uint64_t rows,
                                          std::uint64_t columns, std::int64_t leading) {
  if (rows == 0 || columns == 0 || leading < static_cast<std::int64_t>(rows)) return CUBLAS_STATUS_INVALID_VALUE;
  *handle =
      reinterpret_cast<cublasLtMatrixLayout_t>(new Layout{type, rows, columns, static_cast<std::size_t>(leading)});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  delete &layout(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute, cudaDataType_t) {
  *handle = reinterpret_cast<cublasLtMatmulDesc_t>(new Operation{compute});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
  delete reinterpret_cast<Operation*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t size) {
  Operation& operation = *reinterpret_cast<Operation*>(handle);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return assign(operation.a, value, size);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSB) return assign(operation.b, value, size);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(operation.epilogue, value, size);
  return attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER ? assign(operation.bias, value, size)
                                                        : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t, int, cublasLtMatmulHeuristicResult_t*,
                                              int* found) {
  *found = is_valid(*reinterpret_cast<Operation*>(operation), layout(a), layout(b), layout(d)) ? 1 : 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t handle, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void*, cublasLtMatrixLayout_t, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t) {
  const Operation& operation = *reinterpret_cast<Operation*>(handle);
  const auto& [of_a, of_b, of_d] = std::tie(layout(a_layout), layout(b_layout), layout(d_layout));
  const Layout of_bias{of_d.type, of_d.rows, 1, of_d.rows};
  const bool has_bias = (operation.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0;
  if (!is_valid(operation, of_a, of_b, of_d) || !of_a.fits(a) || !of_b.fits(b) || !of_d.fits(d) ||
      (has_bias && !of_bias.fits(operation.bias)) || !stand_in::is_allocated(workspace, workspace_bytes) ||
      *static_cast<const float*>(beta) != 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const bool flip_a = operation.a == CUBLAS_OP_T;
  const bool flip_b = operation.b == CUBLAS_OP_T;
  for (std::size_t at = 0; at < of_d.rows * of_d.columns; ++at) {
    const std::size_t i = at % of_d.rows;
    const std::size_t j = at / of_d.rows;
    float sum = 0;
    for (std::size_t k = 0; k < (flip_a ? of_a.rows : of_a.columns); ++k)
      sum += (flip_a ? of_a.at(a, k, i) : of_a.at(a, i, k)) * (flip_b ? of_b.at(b, j, k) : of_b.at(b, k, j));
    sum = sum * *static_cast<const float*>(alpha) + (has_bias ? of_bias.at(operation.bias, i, 0) : 0);
    of_d.set(d, i, j, (operation.epilogue & CUBLASLT_EPILOGUE_RELU) != 0 ? std::max(sum, 0.0F) : sum);
  }
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
