#include <ucp/api/ucp.h>

#include "op.h"

struct worker;

struct link {
	ucp_ep_h ep;
	struct worker *worker;
};

struct worker {
	ucp_context_h context;
	ucp_worker_h ucp;
	struct op *first, *last; // ended, and not yet reported
	struct link *lost;       // the first to fail since the last poll
	ucs_status_t lost_status;
	int size;
	struct link *links; // by rank
};

struct polled {
	int n, active, lost_peer;
	ucs_status_t lost_status;
};

extern _Thread_local int worker_reuses_port; // see bind.c

ucs_status_t worker_open(struct worker *w, const ucp_config_t *config, int size, int port);
char *worker_resources(struct worker *w);
ucs_status_t worker_connect(struct worker *w, int peer, const void *address);
ucs_status_t worker_map(struct worker *w, uintptr_t addr, size_t size, unsigned prot, ucp_mem_h *memh);
ucs_status_t worker_unmap(struct worker *w, ucp_mem_h memh, uintptr_t addr, size_t size);
void worker_post(struct worker *w, const uintptr_t *ops, int n);
struct polled worker_poll(struct worker *w, uintptr_t *done, int room);
int worker_arm(struct worker *w);
void worker_stop(struct worker *w, struct op *ops, int n);
void worker_close(struct worker *w);
