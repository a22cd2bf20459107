/* The GFLOP/s of one core on fused multiply-adds that never wait for memory. Built with -march=native. */
#include <stdio.h>
#include <time.h>

#ifdef __AVX512F__
typedef float Vector __attribute__((vector_size(64)));
#else
typedef float Vector __attribute__((vector_size(32)));
#endif

enum { chains = 12, repeats = 50000000 };

int main(int argc, char** argv) {
  (void)argv;
  Vector sums[chains];
  const Vector factor = (Vector){0} + 0.999F / (float)argc; /* Not known to the compiler. */
  for (int at = 0; at < chains; ++at) sums[at] = factor * (float)at;
  const clock_t start = clock();
  for (int repeat = 0; repeat < repeats; ++repeat) {
#pragma GCC unroll 12
    for (int at = 0; at < chains; ++at) sums[at] = sums[at] * factor + factor;
  }
  const double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  for (int at = 1; at < chains; ++at) sums[0] += sums[at];
  const size_t lanes = sizeof(Vector) / sizeof(float);
  printf("%f %f\n", 2e-9 * chains * repeats * (double)lanes / seconds, sums[0][0]);
  return 0;
}
