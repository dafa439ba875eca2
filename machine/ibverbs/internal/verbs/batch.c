//go:build ibverbs

#include "batch.h"

#include <errno.h>

static void fill(struct ibv_send_wr *wr, struct ibv_sge *sge, const struct request *r)
{
	*sge = (struct ibv_sge){.addr = r->addr, .length = r->length, .lkey = r->lkey};
	*wr = (struct ibv_send_wr){
		.wr_id = r->id,
		.sg_list = sge,
		.num_sge = r->length > 0, // an element of length 0 means 2 GiB to some adapters
		.opcode = r->opcode,
		.send_flags = r->flags,
	};
	if (r->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || r->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		wr->wr.atomic.remote_addr = r->remote;
		wr->wr.atomic.compare_add = r->compare_add;
		wr->wr.atomic.swap = r->swap;
		wr->wr.atomic.rkey = r->rkey;
	} else {
		wr->wr.rdma.remote_addr = r->remote;
		wr->wr.rdma.rkey = r->rkey;
	}
}

// Posts each run of requests for one queue pair as one list, which rings its
// doorbell once. Returns 0 or an errno.
int post_requests(const struct request *r, int n)
{
	struct ibv_send_wr wr[max_batch], *bad;
	struct ibv_sge sge[max_batch];

	for (int run; n > 0; r += run, n -= run) {
		for (run = 0; run < n && run < max_batch && r[run].qp == r->qp; run++) {
			fill(&wr[run], &sge[run], &r[run]);
			if (run > 0)
				wr[run - 1].next = &wr[run];
		}
		int err = ibv_post_send((struct ibv_qp *)r->qp, wr, &bad);
		if (err)
			return err;
	}
	return 0;
}

int post_datagram(struct request r, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct ibv_send_wr wr, *bad;
	struct ibv_sge sge;

	fill(&wr, &sge, &r);
	wr.wr.ud.ah = ah;
	wr.wr.ud.remote_qpn = qpn;
	wr.wr.ud.remote_qkey = qkey;
	return ibv_post_send((struct ibv_qp *)r.qp, &wr, &bad);
}

static void chain(struct ibv_recv_wr *wr, struct ibv_sge *sge, const struct receive *r, int n)
{
	for (int i = 0; i < n; i++) {
		sge[i] = (struct ibv_sge){.addr = r[i].addr, .length = r[i].length, .lkey = r[i].lkey};
		wr[i] = (struct ibv_recv_wr){
			.wr_id = r[i].id,
			.next = i + 1 < n ? &wr[i + 1] : NULL,
			.sg_list = &sge[i],
			.num_sge = 1,
		};
	}
}

// Returns the number of completions, or a negated errno.
int refill_and_poll(struct ibv_srq *srq, const struct receive *r, int refill,
		    struct ibv_cq *cq, struct completion *out, int room)
{
	for (int run; refill > 0; r += run, refill -= run) {
		struct ibv_recv_wr wr[max_batch], *bad;
		struct ibv_sge sge[max_batch];

		for (run = 1; run < refill && run < max_batch && r[run].qp == r->qp; run++)
			;
		chain(wr, sge, r, run);
		int err = r->qp ? ibv_post_recv((struct ibv_qp *)r->qp, wr, &bad) : ibv_post_srq_recv(srq, wr, &bad);
		if (err)
			return err > 0 ? -err : -EIO;
	}
	if (room == 0)
		return 0;

	struct ibv_wc wc[max_batch];
	int n = ibv_poll_cq(cq, room < max_batch ? room : max_batch, wc);
	for (int i = 0; i < n; i++) {
		out[i] = (struct completion){
			.id = wc[i].wr_id,
			.status = wc[i].status,
			.vendor = wc[i].vendor_err,
			.opcode = wc[i].opcode,
			.length = wc[i].byte_len,
			.qpn = wc[i].qp_num,
		};
	}
	return n < 0 ? -EIO : n;
}
