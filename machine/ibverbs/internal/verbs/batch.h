// Batched posting and polling. These structs have the layout of their Go
// namesakes in work.go.
#include <infiniband/verbs.h>

struct request {
	uint64_t qp, id, addr, remote, compare_add, swap;
	uint32_t length, lkey, rkey, opcode, flags;
};

struct receive {
	uint64_t qp, id, addr;
	uint32_t length, lkey;
};

struct completion {
	uint64_t id;
	uint32_t status, vendor, opcode, length, qpn;
};

enum { max_batch = 64 };

int post_requests(const struct request *r, int n);
int refill_and_poll(struct ibv_srq *srq, const struct receive *r, int refill,
		    struct ibv_cq *cq, struct completion *out, int room);
int post_datagram(struct request r, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey);
