// The arithmetic of the block transpose, which its Charm++ and MPI programs share.
// A slab is `side` whole rows of the matrix, and a block is a square of it.
#include <string.h>

enum { ORDER = 2048, TILE = 32 };

// fill gives each cell of slab number `index` its place in the matrix.
static void fill(double *slab, int side, int index) {
  for (long i = 0; i < (long)side * ORDER; i++) slab[i] = (long)index * side * ORDER + i;
}

// isTransposed reports whether a slab is of the transpose of what fill wrote.
static int isTransposed(const double *slab, int side, int index) {
  for (long i = 0; i < side; i++)
    for (long j = 0; j < ORDER; j++)
      if (slab[i * ORDER + j] != j * ORDER + index * side + i) return 0;
  return 1;
}

// pack copies a block out of a slab, so that its rows follow each other.
static void pack(double *to, const double *from, int side) {
  for (long i = 0; i < side; i++) memcpy(to + i * side, from + i * ORDER, side * sizeof *to);
}

// place writes a block, whose rows are `stride` apart, transposed into a slab.
static void place(double *__restrict to, const double *__restrict from, long stride, int side) {
  for (long i0 = 0; i0 < side; i0 += TILE)
    for (long j0 = 0; j0 < side; j0 += TILE)
      for (long i = i0; i < i0 + TILE; i++)
        for (long j = j0; j < j0 + TILE; j++) to[i * ORDER + j] = from[j * stride + i];
}

// divides reports whether that many slabs are each whole tiles high.
static int divides(int slabs) { return slabs > 0 && ORDER / TILE % slabs == 0; }
