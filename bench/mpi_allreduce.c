/* The loop of `muster bench`, for plain mpirun. Prints the bytes and the seconds of each size. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void reduce(float* data, int count, int times) {
  for (int at = 0; at < times; ++at) MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  const int largest = 1 << 24;
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  float* data = calloc(largest, sizeof(float));
  for (int count = 1; count <= largest; count *= 4) {
    int repeats = (1 << 26) / count;
    if (repeats > 5000) repeats = 5000;
    if (repeats < 10) repeats = 10;
    reduce(data, count, repeats / 5);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    reduce(data, count, repeats);
    if (rank == 0) printf("%d %g\n", 4 * count, (MPI_Wtime() - start) / repeats);
  }
  free(data);
  MPI_Finalize();
  return 0;
}
