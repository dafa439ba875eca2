// The block transpose of docs/performance.md on MPI, where a rank holds one PE's slabs.
// It runs twice; the first pass warms up and the second is reported.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "slab.h"

static int rank, ranks, slabs, side;  // slabs are those of one rank
static double *source, *target, *sent, *received;

static void fail(const char *why) {
  fprintf(stderr, "%s\n", why);
  MPI_Abort(MPI_COMM_WORLD, 2);
}

static double *slab(double *matrix, int s) { return matrix + (long)s * side * ORDER; }

// block finds, in this rank's slab s, the block that goes to or comes from slab t of rank r.
static double *block(double *matrix, int s, int r, int t) { return slab(matrix, s) + (r * slabs + t) * side; }

// The ranks exchange one block at a time, so two buffers serve for all and stay in the cache.
static void transpose(void) {
  for (int shift = 0; shift < ranks; shift++) {
    int to = (rank + shift) % ranks, from = (rank + ranks - shift) % ranks;
    for (int s = 0; s < slabs; s++) {
      for (int t = 0; t < slabs; t++) {
        if (shift == 0 && s == t) {
          place(block(target, s, rank, s), block(source, s, rank, s), ORDER, side);
          continue;
        }
        pack(sent, block(source, s, to, t), side);
        MPI_Sendrecv(sent, side * side, MPI_DOUBLE, to, 0, received, side * side, MPI_DOUBLE, from, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        place(block(target, t, from, s), received, side, side);
      }
    }
  }
  double *result = target;
  target = source;
  source = result;
}

static double seconds(int count) {
  MPI_Barrier(MPI_COMM_WORLD);
  double began = MPI_Wtime();
  for (int i = 0; i < count; i++) transpose();
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Wtime() - began;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (argc != 4) fail("usage: transpose_mpi transpose COUNT ELEMENTS_PER_PE");
  int count = atoi(argv[2]);
  slabs = atoi(argv[3]);
  if (count < 1 || !divides(slabs * ranks)) fail("COUNT must be positive, and the number of elements must divide 64");
  side = ORDER / (slabs * ranks);
  source = calloc(ORDER / ranks * ORDER, sizeof(double));
  target = calloc(ORDER / ranks * ORDER, sizeof(double));
  sent = calloc(side * side, sizeof(double));
  received = calloc(side * side, sizeof(double));
  for (int s = 0; s < slabs; s++) fill(slab(source, s), side, rank * slabs + s);

  seconds(count);
  double timed = seconds(count);
  transpose();  // an even number of transposes would hide one that did nothing
  for (int s = 0; s < slabs; s++)
    if (!isTransposed(slab(source, s), side, rank * slabs + s)) fail("wrong matrix");
  if (rank == 0) printf("transpose %.1f ns/op\n", timed * 1e9 / count);
  return MPI_Finalize();
}
