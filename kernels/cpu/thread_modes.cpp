#include "cpu/thread_modes.hpp"

#include <omp.h>

#include <optional>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace muster::backend::cpu {
namespace {

#ifdef __x86_64__
constexpr unsigned flush_bits = _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
unsigned float_control() { return _mm_getcsr(); }
void set_float_control(unsigned bits) { _mm_setcsr(bits); }
#else
constexpr unsigned flush_bits = 0;
unsigned float_control() { return 0; }
void set_float_control(unsigned /*bits*/) {}
#endif

thread_local std::optional<ThreadMode> mode_before_product;

void enter_product() {
  sigset_t held;
  ::sigfillset(&held);
  // A fault cannot wait, and its handler may have a backtrace to print.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) ::sigdelset(&held, fault);
  ThreadMode before{.float_control = float_control()};
  ::pthread_sigmask(SIG_BLOCK, &held, &before.blocked);
  set_float_control(before.float_control | flush_bits);
  mode_before_product = before;
}

// A thread that OpenMP has started during the product has inherited the caller's mode, and so gets the caller's back.
void leave_product(const ThreadMode& callers_mode) {
  const ThreadMode before = mode_before_product.value_or(callers_mode);
  mode_before_product.reset();
  set_float_control(before.float_control);
  ::pthread_sigmask(SIG_SETMASK, &before.blocked, nullptr);
}

// Even a team of one costs a system call.
void on_each_thread(int threads, const auto& work) {
  if (threads == 1) {
    work();
    return;
  }
#pragma omp parallel num_threads(threads)
  work();
}

}  // namespace

FlushDenormals::FlushDenormals() : before_(float_control()) { set_float_control(before_ | flush_bits); }

FlushDenormals::~FlushDenormals() { set_float_control(before_); }

ProductMode::ProductMode(int threads) : threads_(threads), threads_before_(omp_get_max_threads()) {
  omp_set_num_threads(threads);  // oneDNN has no argument for it.
  on_each_thread(threads, enter_product);
  callers_mode_ = mode_before_product.value_or(ThreadMode{});
}

ProductMode::~ProductMode() {
  on_each_thread(threads_, [this] { leave_product(callers_mode_); });
  omp_set_num_threads(threads_before_);
}

}  // namespace muster::backend::cpu
