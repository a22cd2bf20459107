// The CPU's element-wise kernels. Each is compiled for several instruction sets, and the loader picks one.
#pragma once

#include "backend.hpp"

#ifdef __x86_64__
#define MUSTER_VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define MUSTER_VECTORISED
#endif

namespace muster::backend::cpu {

/// Adds `bias` to each row of y (rows x width), and then applies ReLU if asked.
void add_bias(float* y, const float* bias, int rows, int width, bool relu);
void sum_columns(const float* matrix, float* sums, int rows, int width);
/// The backward pass of ReLU: it zeroes the gradient wherever the activation is not positive.
void mask_by_relu(float* gradient, const float* activation, std::size_t count);
/// `values` and `slopes` are those of that row alone.
void silu_row(Silu silu, int row, float* values, float* slopes);
void multiply_by(float* values, const float* factors, std::size_t count);
/// The two losses return their sums over the rows, and replace the outputs by `scale` times the gradient.
LossTotals cross_entropy(Outputs logits, const float* labels, float scale);
LossTotals squared_error(Outputs outputs, const float* labels, float scale);
/// Takes the optimizer's step for `count` of the update's parameters, from `first` on.
void update_range(const Update& update, std::size_t first, std::size_t count);
void add_to(float* sums, const float* values, std::size_t count);

/// The instruction set that these run with here.
const char* instruction_set();

}  // namespace muster::backend::cpu
