#include "cpu/products.hpp"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>

#include "cpu/bf16_pairs.hpp"
#include "cpu/thread_modes.hpp"
#include "failure.hpp"

namespace muster::backend::cpu {
namespace {

// oneDNN is asked, and not the processor, so that ONEDNN_MAX_CPU_ISA limits all products alike.
bool has_instructions(dnnl_cpu_isa_t wanted) { return (dnnl_get_effective_cpu_isa() & wanted) == wanted; }

Tiles best_tiles() {
  if (has_instructions(dnnl_cpu_isa_avx512_core)) return avx512_tiles();
  return has_instructions(dnnl_cpu_isa_avx2) ? avx2_tiles() : Tiles{};
}

int divided_up(int count, int size) { return (count + size - 1) / size; }

}  // namespace

Products::Products(int threads) : threads_(threads), tiles_(best_tiles()), scratch_(new PanelScratch[threads]) {}

void Products::use_precision(Precision precision) {
  if (precision == Precision::tf32) throw failure("tf32 needs a GPU");
  is_bf16_ = precision == Precision::bf16;
  tiles_ = is_bf16_ ? bf16_tiles() : best_tiles();
  if (is_bf16_ && (tiles_.multiply_panel == nullptr || !has_instructions(dnnl_cpu_isa_avx512_core_bf16)))
    throw failure("bf16 needs a GPU, or a processor with the AVX512_BF16 instructions, which this one lacks");
}

void Products::outputs(DenseShape shape, const float* x, const float* w, float* y) {
  const auto [rows, inputs, outputs] = shape;
  if (!suits_tiles(shape)) {
    multiply_by_library('N', 'T', rows, outputs, inputs, x, w, y);
    return;
  }
  // This finds y' = w x', so that it is the batch that is transposed, and not the weights, which are mostly larger.
  multiply_by_tiles({outputs, rows, inputs, w, inputs, 1, x, y, /*b_and_c_are_transposed=*/true});
}

void Products::weight_gradients(DenseShape shape, const float* dy, const float* x, float* dw) {
  const auto [rows, inputs, outputs] = shape;
  if (suits_tiles(shape)) {
    multiply_by_tiles({outputs, inputs, rows, dy, 1, outputs, x, dw});
  } else {
    multiply_by_library('T', 'N', outputs, inputs, rows, dy, x, dw);
  }
}

void Products::input_gradients(DenseShape shape, const float* dy, const float* w, float* dx) {
  const auto [rows, inputs, outputs] = shape;
  if (suits_tiles(shape)) {
    multiply_by_tiles({rows, inputs, outputs, dy, outputs, 1, w, dx});
  } else {
    multiply_by_library('N', 'N', rows, inputs, outputs, dy, w, dx);
  }
}

bool Products::suits_tiles(DenseShape shape) const {
  const int longest = std::max({shape.rows, shape.inputs, shape.outputs});
  if (std::int64_t{shape.inputs} * shape.outputs > tiles_.most_weights) return false;
  return tiles_.multiply_panel != nullptr && shape.rows > 0 && longest <= longest_tiled_side;
}

// Neighbours along k are paired, so each operand keeps its layout, and k is halved.
TiledProduct Products::in_pairs(TiledProduct product) {
  const int pairs = pairs_in(product.k);
  pairs_of_a_.resize(std::max(pairs_of_a_.size(), static_cast<std::size_t>(product.m) * pairs));
  pairs_of_b_.resize(std::max(pairs_of_b_.size(), static_cast<std::size_t>(product.n) * pairs));
  if (product.a_column_step == 1 && product.a_row_step == product.k) {
    pair_columns(product.a, product.m, product.k, pairs_of_a_.data());
    product.a_row_step = pairs;
  } else {
    pair_rows(product.a, product.k, product.m, pairs_of_a_.data());
  }
  if (product.b_and_c_are_transposed) {
    pair_columns(product.b, product.n, product.k, pairs_of_b_.data());
  } else {
    pair_rows(product.b, product.k, product.n, pairs_of_b_.data());
  }
  product.a = pairs_of_a_.data();
  product.b = pairs_of_b_.data();
  product.k = pairs;
  return product;
}

// Threads share out the panels, and where there are too few for that also each panel's rows. Every value is summed in
// the same order whichever thread gets it.
void Products::multiply_by_tiles(TiledProduct product) {
  constexpr std::int64_t least_work_of_a_thread = 1 << 17;
  if (is_bf16_) product = in_pairs(product);
  const std::int64_t work = std::int64_t{product.m} * product.n * product.k;
  const auto threads = static_cast<int>(std::clamp<std::int64_t>(work / least_work_of_a_thread, 1, threads_));
  const int panels = divided_up(product.n, tiles_.panel_width);
  const bool panels_divide_well = panels % threads == 0 || panels >= 4 * threads;
  const int parts = panels_divide_well ? 1 : std::min(threads, divided_up(product.m, tiles_.panel_width));
#pragma omp parallel for schedule(static) num_threads(threads) if (threads > 1)
  for (int task = 0; task < panels * parts; ++task) {
    const FlushDenormals flush;
    const int part = task / panels;
    const int first_column = task % panels * tiles_.panel_width;
    const Panel panel{.first_row = product.m * part / parts,
                      .end_row = product.m * (part + 1) / parts,
                      .first_column = first_column,
                      .columns = std::min(tiles_.panel_width, product.n - first_column)};
    tiles_.multiply_panel(product, panel, scratch_[omp_get_thread_num()]);
  }
}

// c (m x n) = a (m x k) b (k x n), row-major. 'T' marks an operand that is stored transposed, and 'N' one that is not.
void Products::multiply_by_library(char a_form, char b_form, int m, int n, int k, const float* a, const float* b,
                                   float* c) const {
  // A rank may have no rows in a step, and its gradients must then be zero.
  if (m == 0 || k == 0) {
    std::fill_n(c, static_cast<std::size_t>(m) * n, 0.0F);
    return;
  }
  const ProductMode mode(threads_);
  const int a_stride = a_form == 'T' ? m : k;
  const int b_stride = b_form == 'T' ? k : n;
  const dnnl_status_t status =
      dnnl_sgemm(a_form, b_form, m, n, k, /*alpha=*/1, a, a_stride, b, b_stride, /*beta=*/0, c, n);
  if (status != dnnl_success) throw failure("oneDNN could not multiply ", m, " x ", k, " by ", k, " x ", n);
}

}  // namespace muster::backend::cpu
