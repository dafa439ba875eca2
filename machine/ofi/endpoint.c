//go:build ofi

#include "endpoint.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <string.h>

// Calls a function, and returns its error with its name noted in e.
#define TRY(function, ...)                       \
	do {                                     \
		e->call = #function;             \
		int err = function(__VA_ARGS__); \
		if (err < 0)                     \
			return err;              \
	} while (0)

int list_providers(uint32_t api, const char *provider, uint64_t extra_caps, struct fi_info **list)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		return -FI_ENOMEM;
	hints->caps = FI_TAGGED | FI_RMA | extra_caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	hints->fabric_attr->prov_name = *provider ? strdup(provider) : NULL;
	int err = fi_getinfo(api, NULL, NULL, 0, hints, list);
	fi_freeinfo(hints);
	return err;
}

int endpoint_open(struct endpoint *e, const struct fi_info *info, int size, int depth, bool signals)
{
	struct fi_av_attr av = {.type = FI_AV_UNSPEC, .count = size};
	struct fi_cq_attr cq = {.size = depth, .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD};

	e->call = "fi_dupinfo";
	e->info = fi_dupinfo(info);
	e->peers = calloc(size, sizeof *e->peers);
	if (!e->info || !e->peers)
		return -FI_ENOMEM;
	TRY(fi_fabric, e->info->fabric_attr, &e->fabric, NULL);
	TRY(fi_domain, e->fabric, e->info, &e->domain, NULL);
	TRY(fi_av_open, e->domain, &av, &e->av, NULL);
	if (!signals || fi_cq_open(e->domain, &cq, &e->cq, NULL) != 0) {
		cq.wait_obj = FI_WAIT_NONE;
		TRY(fi_cq_open, e->domain, &cq, &e->cq, NULL);
	}
	TRY(fi_endpoint, e->domain, e->info, &e->ep, NULL);
	TRY(fi_ep_bind, e->ep, &e->av->fid, 0);
	TRY(fi_ep_bind, e->ep, &e->cq->fid, FI_TRANSMIT | FI_RECV);
	TRY(fi_enable, e->ep);
	if (cq.wait_obj == FI_WAIT_NONE || fi_control(&e->cq->fid, FI_GETWAIT, &e->fd) != 0)
		e->fd = -1;
	e->name_size = sizeof e->name;
	TRY(fi_getname, &e->ep->fid, e->name, &e->name_size);
	return 0;
}

int endpoint_connect(struct endpoint *e, int peer, const void *name)
{
	int n = fi_av_insert(e->av, name, 1, &e->peers[peer], 0, NULL);

	return n == 1 ? 0 : n < 0 ? n : -FI_EADDRNOTAVAIL;
}

int region_close(struct fid_mr *mr) { return fi_close(&mr->fid); }

int endpoint_register(struct endpoint *e, uintptr_t addr, size_t size, uint64_t access, uint64_t key, struct region *r)
{
	int mode = e->info->domain_attr->mr_mode;
	int err = fi_mr_reg(e->domain, (void *)addr, size, access, 0, key, 0, &r->mr, NULL);

	if (err)
		return err;
	if (mode & FI_MR_ENDPOINT && ((err = fi_mr_bind(r->mr, &e->ep->fid, 0)) || (err = fi_mr_enable(r->mr)))) {
		region_close(r->mr);
		return err;
	}
	r->descriptor = (uintptr_t)fi_mr_desc(r->mr);
	r->key = (struct key){.key = fi_mr_key(r->mr), .base = mode & FI_MR_VIRT_ADDR ? 0 : addr};
	return 0;
}

static ssize_t post(struct endpoint *e, struct op *op)
{
	void *data = (void *)op->data, *descriptor = (void *)op->local;

	if (op->kind == op_receive)
		return fi_trecv(e->ep, data, op->size, descriptor, FI_ADDR_UNSPEC, op->tag, rank_mask, op);
	fi_addr_t peer = e->peers[op->peer];
	if (op->kind == op_send)
		return fi_tsend(e->ep, data, op->size, descriptor, peer, op->tag, op);

	struct key key;
	memcpy(&key, op->key, sizeof key);
	uint64_t addr = op->addr - key.base;
	// Operands need no descriptor: atomics are used only where the provider copies them.
	switch (op->kind) {
	case op_read:
		return fi_read(e->ep, data, op->size, descriptor, peer, addr, key.key, op);
	case op_fetch_add:
		return fi_fetch_atomic(e->ep, &op->operand, 1, NULL, data, descriptor, peer, addr, key.key, FI_UINT64, FI_SUM, op);
	case op_compare_swap:
		return fi_compare_atomic(e->ep, &op->operand, 1, NULL, &op->compare, NULL, data, descriptor,
					 peer, addr, key.key, FI_UINT64, FI_CSWAP, op);
	}
	struct iovec source = {.iov_base = data, .iov_len = op->size};
	struct fi_rma_iov target = {.addr = addr, .len = op->size, .key = key.key};
	struct fi_msg_rma write = {
		.msg_iov = &source, .desc = &descriptor, .iov_count = 1,
		.addr = peer, .rma_iov = &target, .rma_iov_count = 1, .context = op,
	};
	return fi_writemsg(e->ep, &write, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

// Returns how many ops must be tried again, which it moves to the front.
int endpoint_post(struct endpoint *e, uintptr_t *ops, int n)
{
	int left = 0, busy_peer = -1;

	for (int i = 0; i < n; i++) {
		struct op *op = (struct op *)ops[i];
		int peer = op->kind == op_receive ? -2 : op->peer;
		ssize_t err = peer == busy_peer ? -FI_EAGAIN : post(e, op);

		if (err == -FI_EAGAIN) {
			busy_peer = peer;
			ops[left++] = ops[i];
		} else if (err) {
			op->status = -err;
			op->detail = 0;
			op->scratch[0] = e->failed;
			e->failed = op;
		}
	}
	return left;
}

int endpoint_poll(struct endpoint *e, uintptr_t *done, int room)
{
	enum { max_batch = 64 };
	struct fi_cq_tagged_entry entries[max_batch];

	if (e->failed) {
		done[0] = (uintptr_t)e->failed;
		e->failed = e->failed->scratch[0];
		return 1;
	}
	ssize_t n = fi_cq_read(e->cq, entries, room < max_batch ? room : max_batch);
	if (n == -FI_EAVAIL) {
		struct fi_cq_err_entry failure = {0};

		n = fi_cq_readerr(e->cq, &failure, 0);
		if (n == 1) {
			struct op *op = failure.op_context;

			if (!op)
				return -abs(failure.err);
			op->status = abs(failure.err);
			op->detail = failure.prov_errno;
			done[0] = (uintptr_t)op;
			return 1;
		}
	}
	for (int i = 0; i < n; i++) {
		struct op *op = entries[i].op_context;

		if (op->kind == op_receive) {
			op->size = entries[i].len;
			op->tag = entries[i].tag;
		}
		done[i] = (uintptr_t)op;
	}
	return n == -FI_EAGAIN ? 0 : n;
}

int endpoint_arm(struct endpoint *e)
{
	struct fid *cq = &e->cq->fid;

	return !e->failed && (e->fd < 0 || fi_trywait(e->fabric, &cq, 1) == FI_SUCCESS);
}

// Discards what has arrived. It gives up on a peer that never stops sending.
void endpoint_drain(struct endpoint *e)
{
	enum { batch = 64, max_polls = 1 << 16 };
	uintptr_t done[batch];

	// An empty poll may have handled packets that complete nothing, and left more.
	for (int i = 0, empty = 0; i < max_polls && (empty < batch || !endpoint_arm(e)); i++)
		empty = endpoint_poll(e, done, batch) > 0 ? 0 : empty + 1;
}

int endpoint_stop(struct endpoint *e)
{
	struct fid_ep *ep = e->ep;

	e->ep = NULL;
	return ep ? fi_close(&ep->fid) : 0;
}

int endpoint_close(struct endpoint *e)
{
	int err = endpoint_stop(e);
	// Each of these begins with its fid.
	void *parts[] = {e->cq, e->av, e->domain, e->fabric};

	for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
		int closed = parts[i] ? fi_close(parts[i]) : 0;
		err = err ? err : closed;
	}
	fi_freeinfo(e->info);
	free(e->peers);
	free(e);
	return err;
}
