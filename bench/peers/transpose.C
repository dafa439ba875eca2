// The block transpose of docs/performance.md, written against the Charm++ API.
// It runs twice; the first pass warms up and the second is reported.
#include <vector>

#include "slab.h"
#include "transpose.decl.h"

CProxy_Main mainProxy;

class Main : public CBase_Main {
  enum { kCreating, kWarming, kTiming, kMakingOdd, kChecking };
  int stage = kCreating, count = 0;
  double began = 0, seconds = 0;
  CProxy_Slab slabs;

public:
  Main(CkArgMsg *m) {
    if (m->argc != 4) CkAbort("usage: transpose transpose COUNT ELEMENTS_PER_PE");
    count = atoi(m->argv[2]);
    int width = atoi(m->argv[3]) * CkNumPes();
    if (count < 1 || !divides(width)) CkAbort("COUNT must be positive, and the number of elements must divide 64");
    mainProxy = thisProxy;
    slabs = CProxy_Slab::ckNew(width, width);
  }

  void done() {
    switch (stage++) {
    case kCreating:
    case kWarming:
      began = CkWallTimer();
      slabs.start(count);
      break;
    case kTiming:
      seconds = CkWallTimer() - began;
      slabs.start(1);  // an even number of transposes would hide one that did nothing
      break;
    case kMakingOdd:
      slabs.check();
      break;
    case kChecking:
      CkPrintf("transpose %.1f ns/op\n", seconds * 1e9 / count);
      CkExit();
    }
  }
};

class Slab : public CBase_Slab {
  int width = 0, side = 0, op = 0, ops = 0;
  int blocks[2] = {0, 0};
  std::vector<double> rows[2], buffer;  // op reads rows[op & 1] and writes the other

  void report() { contribute(CkCallback(CkReductionTarget(Main, done), mainProxy)); }

  void send() {
    const double *from = rows[op & 1].data();
    for (int k = 1; k < width; k++) {
      int to = (thisIndex + k) % width;
      pack(buffer.data(), from + to * side, side);
      thisProxy[to].block(op, thisIndex, buffer.size(), buffer.data());
    }
    place(&rows[~op & 1][thisIndex * side], from + thisIndex * side, ORDER, side);
  }

  void advance() {
    while (op < ops && blocks[op & 1] == width - 1) {
      blocks[op & 1] = 0;
      if (++op < ops) send(); else report();
    }
  }

public:
  Slab(int width) : width(width), side(ORDER / width), buffer(side * side) {
    for (auto &r : rows) r.resize(side * ORDER);
    fill(rows[0].data(), side, thisIndex);
    report();
  }
  Slab(CkMigrateMessage *) {}

  void start(int count) { ops += count; send(); advance(); }

  // A block of the next op overwrites this op's source, which send has finished with.
  void block(int of, int from, int, double *cells) {
    place(&rows[~of & 1][from * side], cells, side, side);
    blocks[of & 1]++;
    advance();
  }

  void check() {
    if (!isTransposed(rows[op & 1].data(), side, thisIndex)) CkAbort("wrong matrix");
    report();
  }
};

#include "transpose.def.h"
