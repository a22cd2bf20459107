// cuBLASLt is column-major, and a row-major matrix is its own transpose there. So c = a b is computed as c' = b' a':
// our b is its first operand.
#include "cuda/matmul.hpp"

#include <algorithm>

#include "cuda/check.hpp"

namespace muster::backend::cuda {
namespace {

constexpr std::size_t workspace_bytes = std::size_t{32} << 20U;
constexpr std::uintptr_t best_alignment = 256;

void check_blas(cublasStatus_t status, const char* what) {
  if (status != CUBLAS_STATUS_SUCCESS) throw failure(what, " failed: ", cublasLtGetStatusString(status));
}

void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, const auto& value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the bias attribute is a pointer
  check_blas(cublasLtMatmulDescSetAttribute(operation, attribute, static_cast<const void*>(&value), sizeof value),
             "cublasLtMatmulDescSetAttribute");
}

void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute, const auto& value) {
  check_blas(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
             "cublasLtMatmulPreferenceSetAttribute");
}

std::uint32_t common_alignment(std::initializer_list<const void*> pointers) {
  std::uintptr_t bits = best_alignment;
  for (const void* pointer : pointers) bits |= reinterpret_cast<std::uintptr_t>(pointer);
  return static_cast<std::uint32_t>(bits & (~bits + 1));
}

cublasLtEpilogue_t epilogue_of(const Product& shape) {
  if (shape.has_bias) return shape.has_relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  return shape.has_relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
}

}  // namespace

Matmul::Matmul(cudaStream_t stream) : stream_(stream) {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle), "cublasLtCreate");
  handle_.reset(handle);
  void* workspace = nullptr;
  check(cudaMalloc(&workspace, workspace_bytes), "allocating cuBLASLt's workspace");
  workspace_.reset(workspace);
}

Matmul::Owned<cublasLtMatrixLayout_t> Matmul::row_major(int rows, int columns, cudaDataType_t type) {
  cublasLtMatrixLayout_t layout = nullptr;
  // NOLINTNEXTLINE(readability-suspicious-call-argument): transposed on purpose
  check_blas(cublasLtMatrixLayoutCreate(&layout, type, columns, rows, columns), "cublasLtMatrixLayoutCreate");
  return {layout, cublasLtMatrixLayoutDestroy};
}

Matmul::Plan Matmul::make_plan(const Product& shape, std::uint32_t alignment, const void* bias) const {
  const cudaDataType_t type = shape.precision == Precision::bf16 ? CUDA_R_16BF : CUDA_R_32F;
  const cublasComputeType_t compute =
      shape.precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t operation = nullptr;
  check_blas(cublasLtMatmulDescCreate(&operation, compute, CUDA_R_32F), "cublasLtMatmulDescCreate");
  Plan plan{{operation, cublasLtMatmulDescDestroy},
            shape.a_transposed ? row_major(shape.k, shape.m, type) : row_major(shape.m, shape.k, type),
            shape.b_transposed ? row_major(shape.n, shape.k, type) : row_major(shape.k, shape.n, type),
            row_major(shape.m, shape.n, shape.c_is_float ? CUDA_R_32F : type),
            {}};
  set(operation, CUBLASLT_MATMUL_DESC_TRANSA, shape.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(operation, CUBLASLT_MATMUL_DESC_TRANSB, shape.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(shape));
  if (bias != nullptr) set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  plan.algorithm = choose_algorithm(plan, shape, alignment);
  return plan;
}

std::optional<cublasLtMatmulAlgo_t> Matmul::choose_algorithm(const Plan& plan, const Product& shape,
                                                             std::uint32_t alignment) const {
  cublasLtMatmulPreference_t preference = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&preference), "cublasLtMatmulPreferenceCreate");
  const Owned<cublasLtMatmulPreference_t> owned(preference, cublasLtMatmulPreferenceDestroy);
  set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes});
  // By default a long sum may be split, and its parts rounded to the output's type before they are added.
  set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto operand : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                             CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    set(preference, operand, alignment);
  }
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(handle_.get(), plan.operation.get(), plan.b.get(), plan.a.get(), plan.c.get(),
                                     plan.c.get(), preference, 1, &best, &found);
  if (status == CUBLAS_STATUS_SUCCESS && found > 0) return best.algo;
  // Every regression has products with a side of 1, and cuBLASLt has been reported to refuse such shapes.
  if (std::min({shape.m, shape.n, shape.k}) == 1) return std::nullopt;
  throw failure("cuBLASLt has no algorithm for ", shape.m, " x ", shape.k, " by ", shape.k, " x ", shape.n, " (",
                cublasLtGetStatusString(status), ')');
}

void Matmul::multiply(const Product& shape, const void* a, const void* b, void* c, const void* bias) {
  if (shape.m == 0) return;
  // Only the gradient of a rank without rows is an empty sum, and that is in floats.
  if (shape.k == 0) {
    check(cudaMemsetAsync(c, 0, sizeof(float) * shape.m * shape.n, stream_), "cudaMemsetAsync");
    return;
  }
  const std::uint32_t alignment = common_alignment({a, b, c, bias});
  const Key key(shape.m, shape.n, shape.k, shape.precision, shape.a_transposed, shape.b_transposed, shape.c_is_float,
                shape.has_bias, shape.has_relu, alignment);
  auto known = plans_.find(key);
  if (known == plans_.end()) known = plans_.emplace(key, make_plan(shape, alignment, bias)).first;
  const Plan& plan = known->second;
  if (!plan.algorithm) {
    check(kernels_for(shape.precision).multiply(stream_, shape, a, b, c, bias, /*mask=*/nullptr), "multiply");
    return;
  }
  if (bias != nullptr) set(plan.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  const float one = 1;
  const float zero = 0;
  check_blas(
      cublasLtMatmul(handle_.get(), plan.operation.get(), &one, b, plan.b.get(), a, plan.a.get(), &zero, c,
                     plan.c.get(), c, plan.c.get(), &*plan.algorithm, workspace_.get(), workspace_bytes, stream_),
      "cublasLtMatmul");
}

}  // namespace muster::backend::cuda
