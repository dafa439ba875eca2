#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include "op.h"

struct endpoint {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	int fd;            // -1 if the completion queue has none
	fi_addr_t *peers;  // by rank
	struct op *failed; // refused when posted, and not yet reported
	const char *call;  // the latest, for error messages
	char name[256];
	size_t name_size;
};

// A remote key: a peer names address a of the region as a - base.
struct key {
	uint64_t key, base;
};

struct region {
	struct fid_mr *mr;
	uintptr_t descriptor;
	struct key key;
};

// Those that return int give a negated libfabric error number when they fail.
int list_providers(uint32_t api, const char *provider, uint64_t extra_caps, struct fi_info **list);
int endpoint_open(struct endpoint *e, const struct fi_info *info, int size, int depth, bool signals);
int endpoint_connect(struct endpoint *e, int peer, const void *name);
int endpoint_register(struct endpoint *e, uintptr_t addr, size_t size, uint64_t access, uint64_t key, struct region *r);
int endpoint_post(struct endpoint *e, uintptr_t *ops, int n);
int endpoint_poll(struct endpoint *e, uintptr_t *done, int room);
int endpoint_arm(struct endpoint *e);
void endpoint_drain(struct endpoint *e);
int endpoint_stop(struct endpoint *e);
int endpoint_close(struct endpoint *e);
int region_close(struct fid_mr *mr);
