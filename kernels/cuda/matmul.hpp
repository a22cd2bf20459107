#pragma once

#include <cublasLt.h>

#include <map>
#include <memory>
#include <optional>
#include <tuple>

#include "cuda/kernels.hpp"

namespace muster::backend::cuda {

/// Matrix products by cuBLASLt, in row-major terms. The algorithm for each shape is chosen once.
class Matmul {
 public:
  explicit Matmul(cudaStream_t stream);

  void multiply(const Product& shape, const void* a, const void* b, void* c, const void* bias = nullptr);

 private:
  template <class Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

  struct Plan {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> a;
    Owned<cublasLtMatrixLayout_t> b;
    Owned<cublasLtMatrixLayout_t> c;
    std::optional<cublasLtMatmulAlgo_t> algorithm;  // without one, Muster's own kernel multiplies
  };
  /// A Product's fields, and the alignment that its operands have in common.
  using Key = std::tuple<int, int, int, Precision, bool, bool, bool, bool, bool, std::uint32_t>;

  static Owned<cublasLtMatrixLayout_t> row_major(int rows, int columns, cudaDataType_t type);
  [[nodiscard]] Plan make_plan(const Product& shape, std::uint32_t alignment, const void* bias) const;
  [[nodiscard]] std::optional<cublasLtMatmulAlgo_t> choose_algorithm(const Plan& plan, const Product& shape,
                                                                     std::uint32_t alignment) const;

  cudaStream_t stream_;
  Owned<cublasLtHandle_t> handle_{nullptr, cublasLtDestroy};
  std::unique_ptr<void, cudaError_t (*)(void*)> workspace_{nullptr, cudaFree};
  std::map<Key, Plan> plans_;
};

}  // namespace muster::backend::cuda
