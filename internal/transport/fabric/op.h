// The C view of Op, in op_linux.go, which describes the fields.
#include <stdint.h>

enum {
	op_send, op_receive, op_read, op_write, op_fetch_add, op_compare_swap,
	rank_mask = (1 << 20) - 1,
};

struct op {
	void *scratch[8];
	uint64_t id, data, size, local, addr, operand, compare, tag;
	int32_t kind, peer, status, detail;
	unsigned char key[448];
};
