// What the kernels need of the threads that run them. Those threads belong to the program that has loaded the backend,
// so each setting lasts only for as long as a kernel runs.
#pragma once

#include <csignal>

namespace muster::backend::cpu {

/// Makes this thread treat denormal numbers as zero. Adam's moments decay into that range, where arithmetic is many
/// times slower.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  unsigned before_;
};

/// What a thread is changed back to.
struct ThreadMode {
  unsigned float_control = 0;
  sigset_t blocked{};
};

/// Readies this thread and OpenMP's for a product by oneDNN: they flush denormals, and signals wait until it is done.
///
/// oneDNN's kernels point the stack at a buffer on the heap, so a signal handler that interrupted one would write its
/// frames over whatever lies before that buffer (uxlfoundation/oneDNN#4845).
class ProductMode {
 public:
  explicit ProductMode(int threads);
  ProductMode(const ProductMode&) = delete;
  ProductMode& operator=(const ProductMode&) = delete;
  ~ProductMode();

 private:
  int threads_;
  int threads_before_;
  ThreadMode callers_mode_;
};

}  // namespace muster::backend::cpu
