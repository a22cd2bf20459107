/* Prints what MPI says of its world. With an argument, the last rank misbehaves: abort, no-init or no-finalize. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  const char* misdeed = argc > 1 ? argv[1] : "";
  const char* muster_rank = getenv("MUSTER_RANK"); /* NOLINT(concurrency-mt-unsafe) */
  if (strcmp(misdeed, "no-init") == 0 && muster_rank != NULL && strcmp(muster_rank, "1") == 0) return 0;

  int rank = 0;
  int size = 0;
  int local_size = 0;
  int sum = 0;
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &local_size);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("RESULT {\"rank\": %d, \"world_size\": %d, \"local_size\": %d, \"sum\": %d}\n", rank, size, local_size, sum);
  if (rank == size - 1 && strcmp(misdeed, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 7);
  if (rank == size - 1 && strcmp(misdeed, "no-finalize") == 0) return 0;
  MPI_Finalize();
  return 0;
}
