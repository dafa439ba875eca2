// The collectives of docs/performance.md on MPI. Each runs twice; the first pass warms up
// and the second is reported.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, ranks, n;  // n floats are the whole vector, or one part
static double *sent, *received;

static void fail(const char *why) {
  fprintf(stderr, "%s\n", why);
  MPI_Abort(MPI_COMM_WORLD, 2);
}

// Each of these does round i, and returns how far the last float of its result is from the right one.

static double allreduce(int i) {
  received[n - 1] = rank + i;
  MPI_Allreduce(MPI_IN_PLACE, received, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return received[n - 1] - ranks * (i + (ranks - 1) / 2.0);
}

// The ranks take turns as the root, or one could run ahead of the others.
static double share(int i) {
  if (i % ranks == rank) received[n - 1] = i;
  MPI_Bcast(received, n, MPI_DOUBLE, i % ranks, MPI_COMM_WORLD);
  return received[n - 1] - i;
}

static double allgather(int i) {
  sent[n - 1] = rank + i;
  MPI_Allgather(sent, n, MPI_DOUBLE, received, n, MPI_DOUBLE, MPI_COMM_WORLD);
  return received[ranks * n - 1] - (ranks - 1 + i);
}

static double alltoall(int i) {
  for (int r = 0; r < ranks; r++) sent[(r + 1) * n - 1] = rank * r + i;
  MPI_Alltoall(sent, n, MPI_DOUBLE, received, n, MPI_DOUBLE, MPI_COMM_WORLD);
  return received[ranks * n - 1] - ((ranks - 1) * rank + i);
}

static double reducescatter(int i) {
  for (int r = 0; r < ranks; r++) sent[(r + 1) * n - 1] = r + i;
  MPI_Reduce_scatter_block(sent, received, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return received[n - 1] - ranks * (rank + i);
}

static const struct {
  const char *name;
  double (*round)(int);
} collectives[] = {
    {"AllreduceInto", allreduce}, {"Share", share}, {"Allgather", allgather}, {"Alltoall", alltoall}, {"ReduceScatter", reducescatter}};

static double seconds(double (*round)(int), int count) {
  MPI_Barrier(MPI_COMM_WORLD);
  double began = MPI_Wtime();
  for (int i = 0; i < count; i++)
    if (round(i) != 0) fail("wrong result");
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Wtime() - began;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (argc != 4) fail("usage: collectives_mpi COLLECTIVE COUNT BYTES");
  int count = atoi(argv[2]);
  n = atoi(argv[3]) / (int)sizeof(double);
  if (count < 1 || n < 1) fail("COUNT must be positive, and BYTES at least 8");
  double (*round)(int) = NULL;
  for (size_t i = 0; i < sizeof collectives / sizeof *collectives; i++)
    if (strcmp(argv[1], collectives[i].name) == 0) round = collectives[i].round;
  if (round == NULL) fail("there is no such collective");
  sent = malloc((size_t)ranks * n * sizeof(double));
  received = malloc((size_t)ranks * n * sizeof(double));
  // Pages that were never written would all share one page of zeros, which stays in the cache.
  for (long i = 0; i < (long)ranks * n; i++) sent[i] = 1, received[i] = 0;
  seconds(round, count);
  double timed = seconds(round, count);
  if (rank == 0) printf("%s %.1f ns/op\n", argv[1], timed * 1e9 / count);
  return MPI_Finalize();
}
