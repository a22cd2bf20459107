// cuBLASLt's column-major layouts, transpositions, types and epilogues, as plain loops.
#include <cublasLt.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <thread>
#include <vector>

#include "hardware.hpp"
#include "memory.hpp"
#include "settings.hpp"
#include "streams.hpp"

namespace {

using Floats = std::vector<float>;

// The shortest sum that is split in two.
constexpr std::size_t split_depth = 128;

struct Layout {
  cudaDataType_t type;
  std::size_t rows;
  std::size_t columns;
  std::size_t leading;

  [[nodiscard]] std::size_t bytes() const { return (leading * (columns - 1) + rows) * (type == CUDA_R_32F ? 4 : 2); }
  [[nodiscard]] bool fits(const void* memory) const { return stand_in::gpu_can_reach(memory, bytes()); }

  [[nodiscard]] float at(const void* memory, std::size_t row, std::size_t column) const {
    const std::size_t index = column * leading + row;
    if (type == CUDA_R_32F) return static_cast<const float*>(memory)[index];
    return __bfloat162float(static_cast<const __nv_bfloat16*>(memory)[index]);
  }

  void set(void* memory, std::size_t row, std::size_t column, float value) const {
    const std::size_t index = column * leading + row;
    if (type == CUDA_R_32F) {
      static_cast<float*>(memory)[index] = value;
    } else {
      static_cast<__nv_bfloat16*>(memory)[index] = __float2bfloat16(value);
    }
  }
};

struct Operation {
  cublasComputeType_t compute;
  cublasOperation_t a = CUBLAS_OP_N;
  cublasOperation_t b = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  std::uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::uint32_t alignment = 256;  // the least that was promised of any operand
};

/// What the heuristic chose. It lives in the bytes of a cublasLtMatmulAlgo_t.
struct Algorithm {
  bool rounds_partial_sums;
  std::uint32_t alignment;
};

struct Operand {
  Layout layout;
  const void* memory;
  bool is_transposed;

  [[nodiscard]] std::size_t rows() const { return is_transposed ? layout.columns : layout.rows; }
  [[nodiscard]] std::size_t columns() const { return is_transposed ? layout.rows : layout.columns; }
  [[nodiscard]] float at(std::size_t i, std::size_t j) const {
    return is_transposed ? layout.at(memory, j, i) : layout.at(memory, i, j);
  }
};

/// d = epilogue(a b).
struct Product {
  Operation operation;
  Operand a;
  Operand b;
  Layout d;

  [[nodiscard]] bool has(cublasLtEpilogue_t step) const { return (operation.epilogue & step) != 0; }
  [[nodiscard]] Layout bias_layout() const { return {d.type, d.rows, 1, d.rows}; }

  [[nodiscard]] bool is_valid() const {
    const cudaDataType_t type = a.layout.type;
    const bool types_agree = b.layout.type == type && (d.type == type || d.type == CUDA_R_32F);
    const bool compute_suits = operation.compute == CUBLAS_COMPUTE_32F || type == CUDA_R_32F;
    return types_agree && compute_suits && a.rows() == d.rows && b.columns() == d.columns && a.columns() == b.rows();
  }
};

Product product_of(cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                   cublasLtMatrixLayout_t d) {
  const Operation& operation = *reinterpret_cast<Operation*>(description);
  return {operation,
          {*reinterpret_cast<Layout*>(a), nullptr, operation.a == CUBLAS_OP_T},
          {*reinterpret_cast<Layout*>(b), nullptr, operation.b == CUBLAS_OP_T},
          *reinterpret_cast<Layout*>(d)};
}

// Ten bits of the mantissa are kept.
float round_to_tf32(float value) {
  if (std::isnan(value)) return value;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & ~0x1FFFU);
}

// Column by column, as the products see it.
Floats read(const Operand& operand, cublasComputeType_t compute) {
  Floats values(operand.rows() * operand.columns());
  for (std::size_t column = 0; column < operand.columns(); ++column) {
    for (std::size_t row = 0; row < operand.rows(); ++row)
      values[column * operand.rows() + row] = operand.at(row, column);
  }
  if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) std::ranges::transform(values, values.begin(), round_to_tf32);
  return values;
}

// The sum of the columns `first` to `end` of `a`, each times its weight.
Floats weighted_sum(const Floats& a, std::size_t rows, const float* weights, std::size_t first, std::size_t end) {
  Floats sums(rows);
  for (std::size_t column = first; column < end; ++column) {
    const float weight = weights[column];
    for (std::size_t row = 0; row < rows; ++row) sums[row] += a[column * rows + row] * weight;
  }
  return sums;
}

void multiply(const Product& product, const Algorithm& algorithm, void* output) {
  while (stand_in::hangs()) std::this_thread::sleep_for(std::chrono::hours(1));
  const Floats a = read(product.a, product.operation.compute);
  const Floats b = read(product.b, product.operation.compute);
  const std::size_t rows = product.d.rows;
  const std::size_t depth = product.a.columns();
  const std::size_t split = depth < split_depth ? depth : depth / 2;
  const auto partial_sum = [&](float sum) {
    return algorithm.rounds_partial_sums ? __bfloat162float(__float2bfloat16(sum)) : sum;
  };
  for (std::size_t column = 0; column < product.d.columns; ++column) {
    const Floats first_part = weighted_sum(a, rows, &b[column * depth], 0, split);
    const Floats second_part = weighted_sum(a, rows, &b[column * depth], split, depth);
    for (std::size_t row = 0; row < rows; ++row) {
      float value = partial_sum(first_part[row]) + partial_sum(second_part[row]);
      if (product.has(CUBLASLT_EPILOGUE_BIAS)) value += product.bias_layout().at(product.operation.bias, row, 0);
      if (product.has(CUBLASLT_EPILOGUE_RELU)) value = std::fmax(value, 0.0F);
      product.d.set(output, row, column, value);
    }
  }
  stand_in::flip_a_bit({static_cast<std::byte*>(output), product.d.bytes()});
  stand_in::spend_on_product(static_cast<double>(2 * rows * depth * product.d.columns));
}

template <class T>
cublasStatus_t assign(T& attribute, const void* value, std::size_t size) {
  if (size != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;  // NOLINT(bugprone-sizeof-expression)
  std::memcpy(static_cast<void*>(&attribute), value, size);
  return CUBLAS_STATUS_SUCCESS;
}

template <class Handle, class T>
cublasStatus_t create(Handle* handle, const T& value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(void* handle) {
  delete static_cast<T*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
const char* cublasLtGetStatusString(cublasStatus_t) { return "refused by the stand-in"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t*) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) {
  return create(handle, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return destroy<Preference>(handle);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    std::size_t size) {
  Preference& preference = *reinterpret_cast<Preference*>(handle);
  std::uint64_t workspace_bytes = 0;
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
      return assign(workspace_bytes, value, size);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return assign(preference.reduction_schemes, value, size);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
      return assign(preference.alignment, value, size);
    default:
      return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type, std::uint64_t rows,
                                          std::uint64_t columns, std::int64_t leading) {
  if (rows == 0 || columns == 0 || leading < static_cast<std::int64_t>(rows)) return CUBLAS_STATUS_INVALID_VALUE;
  return create(handle, Layout{type, rows, columns, static_cast<std::size_t>(leading)});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return destroy<Layout>(handle); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute, cudaDataType_t) {
  return create(handle, Operation{compute});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return destroy<Operation>(handle); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t size) {
  Operation& operation = *reinterpret_cast<Operation*>(handle);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return assign(operation.a, value, size);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return assign(operation.b, value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return assign(operation.epilogue, value, size);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return assign(operation.bias, value, size);
    default:
      return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

// Of the algorithms that the preference allows, it takes the least accurate.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t handle, int,
                                              cublasLtMatmulHeuristicResult_t* best, int* found) {
  const Product product = product_of(description, a, b, d);
  if (!product.is_valid()) stand_in::broken_rule("a product's layouts or types do not agree");
  *found = 0;
  const bool is_thin = std::min({product.d.rows, product.d.columns, product.a.columns()}) == 1;
  if (is_thin && stand_in::is_switched_on("STAND_IN_NO_THIN_PRODUCTS")) return CUBLAS_STATUS_NOT_SUPPORTED;

  const Preference& preference = *reinterpret_cast<Preference*>(handle);
  const bool may_round = (preference.reduction_schemes & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) != 0;
  const Algorithm algorithm{may_round && product.d.type == CUDA_R_16BF, preference.alignment};
  std::memcpy(&best->algo, &algorithm, sizeof algorithm);
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t description, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void*, cublasLtMatrixLayout_t, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  if (*static_cast<const float*>(alpha) != 1 || *static_cast<const float*>(beta) != 0)
    stand_in::broken_rule("only an alpha of 1 and a beta of 0 are imitated");
  Product product = product_of(description, a_layout, b_layout, d_layout);
  product.a.memory = a;
  product.b.memory = b;
  Algorithm algorithm{};
  std::memcpy(&algorithm, chosen, sizeof algorithm);

  for (const void* operand : {a, b, static_cast<const void*>(d)}) {
    if (reinterpret_cast<std::uintptr_t>(operand) % algorithm.alignment != 0)
      stand_in::broken_rule("an operand is less aligned than the heuristic was promised");
  }
  const bool operands_fit = product.a.layout.fits(a) && product.b.layout.fits(b) && product.d.fits(d);
  const bool bias_fits = !product.has(CUBLASLT_EPILOGUE_BIAS) || product.bias_layout().fits(product.operation.bias);
  if (!product.is_valid() || !operands_fit || !bias_fits || !stand_in::gpu_can_reach(workspace, workspace_bytes))
    return CUBLAS_STATUS_INVALID_VALUE;

  const cudaError_t queued = stand_in::enqueue(stream, [=] { multiply(product, algorithm, d); });
  return queued == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
