#pragma once

#include <cublasLt.h>

#include <map>
#include <memory>
#include <tuple>

#include "backend.hpp"

namespace muster::backend::cuda {

/// Matrix products by cuBLASLt, in row-major terms. The algorithm for each shape is chosen once.
class Matmul {
 public:
  /// c (m x n) = a (m x k) b (k x n), and then the epilogue, whose bias has n values.
  struct Shape {
    int m = 0;
    int n = 0;
    int k = 0;
    Precision precision = Precision::fp32;
    bool a_transposed = false;  // stored as k x m
    bool b_transposed = false;  // stored as n x k
    bool c_is_float = false;    // whatever the precision
    cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;

    using Key = std::tuple<int, int, int, Precision, bool, bool, bool, cublasLtEpilogue_t>;
    [[nodiscard]] Key key() const { return {m, n, k, precision, a_transposed, b_transposed, c_is_float, epilogue}; }
  };

  explicit Matmul(cudaStream_t stream);

  void multiply(const Shape& shape, const void* a, const void* b, void* c, const void* bias = nullptr);

 private:
  template <class Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

  struct Plan {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> a;
    Owned<cublasLtMatrixLayout_t> b;
    Owned<cublasLtMatrixLayout_t> c;
    cublasLtMatmulAlgo_t algorithm;
  };

  static Owned<cublasLtMatrixLayout_t> row_major(int rows, int columns, cudaDataType_t type);
  [[nodiscard]] Plan make_plan(const Shape& shape, std::uint32_t alignment, const void* bias) const;

  cudaStream_t stream_;
  Owned<cublasLtHandle_t> handle_{nullptr, cublasLtDestroy};
  std::unique_ptr<void, cudaError_t (*)(void*)> workspace_{nullptr, cudaFree};
  std::map<std::pair<Shape::Key, std::uint32_t>, Plan> plans_;
};

}  // namespace muster::backend::cuda
