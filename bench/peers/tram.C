// The rate workload of docs/performance.md, with Charm++'s aggregation library, TRAM.
// It runs twice; the first pass warms up and the second is reported.
//
// A window fills a whole number of TRAM's buffers, so no item waits for the periodic
// flush. The acknowledgement is an ordinary send for the same reason.
#include "NDMeshStreamer.h"

// This picks TRAM's faster path, for items of a fixed size.
template <> struct is_PUPbytes<long> { static const bool value = true; };

#include "tram.decl.h"

CProxy_Main mainProxy;
static const int kWindow = 1024;

class Main : public CBase_Main {
  int count = 0;
  bool warm = false;
  double began = 0;
  CProxy_Worker workers;

public:
  Main(CkArgMsg *m) {
    if (m->argc != 3 || strcmp(m->argv[1], "rate") != 0) CkAbort("usage: tram rate COUNT");
    count = atoi(m->argv[2]);
    mainProxy = thisProxy;
    workers = CProxy_Worker::ckNew();
    CkStartQD(CkCallback(CkIndex_Main::ready(), thisProxy));  // by then TRAM's own group is there too
  }

  void ready() {
    began = CkWallTimer();
    workers[0].startRate(count);
  }

  void done() {
    double ns = (CkWallTimer() - began) * 1e9;
    if (!warm) {
      warm = true;
      ready();
      return;
    }
    CkPrintf("rate %.1f ns/op\n", ns / kWindow / count);
    CkExit();
  }
};

class Worker : public CBase_Worker {
  int left = 0;
  long seen = 0;

  void sendWindow() {
    auto receiver = thisProxy[1];  // a proxy remembers its aggregator
    for (long i = 0; i < kWindow; i++) receiver.item(i);
  }

public:
  Worker() {}
  Worker(CkMigrateMessage *) {}

  void startRate(int windows) { left = windows; sendWindow(); }
  void item(long) { if (++seen % kWindow == 0) thisProxy[0].windowAck(); }
  void windowAck() { if (--left == 0) mainProxy.done(); else sendWindow(); }
};

#include "tram.def.h"
