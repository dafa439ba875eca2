//go:build ucx

#include "worker.h"

#include <stdio.h>
#include <stdlib.h>
#include <ucm/api/ucm.h>

// What an op keeps in its scratch space.
struct state {
	struct worker *worker;
	struct op *next;
	ucp_rkey_h rkey;
	void *receive; // the request, to cancel it
	int parts;     // requests that have yet to end
};

static struct state *state(struct op *op) { return (struct state *)op->scratch; }

ucs_status_t worker_open(struct worker *w, const ucp_config_t *config, int size, int port)
{
	ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_TAG_SENDER_MASK | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
		.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP,
		.tag_sender_mask = rank_mask,
		.estimated_num_eps = size,
	};
	// Goroutines move between threads, but call one at a time.
	ucp_worker_params_t worker = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SERIALIZED,
	};

	w->links = calloc(size, sizeof *w->links);
	if (!w->links)
		return UCS_ERR_NO_MEMORY;
	w->size = size;
	ucs_status_t status = ucp_init(&params, config, &w->context);
	if (status != UCS_OK)
		return status;
	worker_reuses_port = port != 0;
	status = ucp_worker_create(w->context, &worker, &w->ucp);
	worker_reuses_port = 0;
	return status;
}

// Returns text to be freed, or NULL. UCX names its transports only in print.
char *worker_resources(struct worker *w)
{
	char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	if (stream) {
		ucp_context_print_info(w->context, stream);
		fclose(stream);
	}
	return text;
}

static void on_loss(void *arg, ucp_ep_h ep, ucs_status_t status)
{
	struct link *link = arg;

	if (!link->worker->lost) {
		link->worker->lost = link;
		link->worker->lost_status = status;
	}
}

ucs_status_t worker_connect(struct worker *w, int peer, const void *address)
{
	struct link *link = &w->links[peer];
	ucp_ep_params_t params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER,
		.address = address,
		.err_mode = UCP_ERR_HANDLING_MODE_PEER,
		.err_handler = {.cb = on_loss, .arg = link},
	};

	link->worker = w;
	return ucp_ep_create(w->ucp, &params, &link->ep);
}

ucs_status_t worker_map(struct worker *w, uintptr_t addr, size_t size, unsigned prot, ucp_mem_h *memh)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
			      UCP_MEM_MAP_PARAM_FIELD_PROT | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
		.address = (void *)addr,
		.length = size,
		.prot = prot,
		.memory_type = UCS_MEMORY_TYPE_HOST,
	};
	return ucp_mem_map(w->context, &params, memh);
}

ucs_status_t worker_unmap(struct worker *w, ucp_mem_h memh, uintptr_t addr, size_t size)
{
	ucs_status_t status = ucp_mem_unmap(w->context, memh);

	// UCX caches registrations until its hooks in libc see the memory go. Go
	// does not unmap through libc, so the cache would outlive the pages.
	ucm_vm_munmap((void *)addr, size);
	return status;
}

// Notes the end of one of an op's requests.
static void end_part(struct op *op, ucs_status_t status)
{
	struct state *s = state(op);
	struct worker *w = s->worker;

	if (op->status == UCS_OK)
		op->status = status;
	if (--s->parts > 0)
		return;
	if (s->rkey)
		ucp_rkey_destroy(s->rkey);
	s->receive = NULL;
	*(w->first ? &state(w->last)->next : &w->first) = op;
	w->last = op;
}

static void on_end(void *request, ucs_status_t status, void *op)
{
	ucp_request_free(request);
	end_part(op, status);
}

static void on_receive(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *arg)
{
	struct op *op = arg;

	if (status == UCS_OK) {
		op->size = info->length;
		op->tag = info->sender_tag;
	}
	on_end(request, status, op);
}

// Takes the result of a call that starts a request, and may have ended it too.
static void started(struct op *op, ucs_status_ptr_t result)
{
	if (!UCS_PTR_IS_PTR(result))
		end_part(op, UCS_PTR_STATUS(result));
}

static void post_receive(struct worker *w, struct op *op)
{
	// Only the callback is sure to be told the sender and the size.
	ucp_request_param_t param = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
		.cb.recv = on_receive,
		.user_data = op,
	};
	ucs_status_ptr_t result = ucp_tag_recv_nbx(w->ucp, (void *)op->data, op->size, op->tag, ~(ucp_tag_t)rank_mask, &param);

	if (UCS_PTR_IS_PTR(result) && state(op)->parts > 0)
		state(op)->receive = result;
	started(op, result);
}

static void post_to_peer(ucp_ep_h ep, struct op *op)
{
	struct state *s = state(op);
	void *data = (void *)op->data;
	ucp_request_param_t param = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
		.cb.send = on_end,
		.user_data = op,
	};

	if (op->kind == op_send) {
		started(op, ucp_tag_send_nbx(ep, data, op->size, op->tag, &param));
		return;
	}
	ucs_status_t status = ucp_ep_rkey_unpack(ep, op->key, &s->rkey);
	if (status != UCS_OK) {
		s->rkey = NULL;
		end_part(op, status);
		return;
	}
	switch (op->kind) {
	case op_read:
		started(op, ucp_get_nbx(ep, data, op->size, op->addr, s->rkey, &param));
		return;
	case op_write:
		// A put ends when its source is free; a flush, when it has landed.
		s->parts = 2;
		started(op, ucp_put_nbx(ep, data, op->size, op->addr, s->rkey, &param));
		started(op, ucp_ep_flush_nbx(ep, &param));
		return;
	}
	param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
	param.datatype = ucp_dt_make_contig(sizeof(uint64_t));
	param.reply_buffer = data;
	if (op->kind == op_fetch_add) {
		started(op, ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &op->operand, 1, op->addr, s->rkey, &param));
	} else {
		*(uint64_t *)data = op->operand; // the reply buffer brings the new value
		started(op, ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_CSWAP, &op->compare, 1, op->addr, s->rkey, &param));
	}
}

void worker_post(struct worker *w, const uintptr_t *ops, int n)
{
	for (int i = 0; i < n; i++) {
		struct op *op = (struct op *)ops[i];

		*state(op) = (struct state){.worker = w, .parts = 1};
		if (op->kind == op_receive)
			post_receive(w, op);
		else
			post_to_peer(w->links[op->peer].ep, op);
	}
}

struct polled worker_poll(struct worker *w, uintptr_t *done, int room)
{
	struct polled p = {.lost_peer = -1};

	// UCX would buffer arrivals without limit if it read ahead of their delivery.
	if (!w->first)
		p.active = ucp_worker_progress(w->ucp);
	for (; w->first && p.n < room; w->first = state(w->first)->next)
		done[p.n++] = (uintptr_t)w->first;
	if (w->lost) {
		p.lost_peer = w->lost - w->links;
		p.lost_status = w->lost_status;
		w->lost = NULL;
	}
	return p;
}

int worker_arm(struct worker *w)
{
	// Posts since the last poll may have left work that signals no descriptor.
	if (w->first || ucp_worker_progress(w->ucp))
		return 0;
	return !w->first && !w->lost && ucp_worker_arm(w->ucp) == UCS_OK;
}

static void await(struct worker *w, ucs_status_ptr_t request)
{
	if (!UCS_PTR_IS_PTR(request))
		return;
	while (ucp_request_check_status(request) == UCS_INPROGRESS)
		ucp_worker_progress(w->ucp);
	ucp_request_free(request);
}

void worker_stop(struct worker *w, struct op *ops, int n)
{
	// A graceful close would wait for peers that may be gone.
	ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};
	ucp_request_param_t plain = {0};
	ucp_tag_recv_info_t info;
	ucp_tag_message_h message;

	for (int i = 0; i < w->size; i++)
		if (w->links[i].ep)
			await(w, ucp_ep_close_nbx(w->links[i].ep, &force));
	for (int i = 0; i < n; i++)
		if (state(&ops[i])->receive)
			ucp_request_cancel(w->ucp, state(&ops[i])->receive);
	// UCX warns of each message that is left unreceived.
	while ((message = ucp_tag_probe_nb(w->ucp, 0, 0, 1, &info))) {
		ucs_status_ptr_t request = ucp_tag_msg_recv_nbx(w->ucp, NULL, 0, message, &plain);
		if (UCS_PTR_IS_PTR(request))
			ucp_request_free(request);
	}
	ucp_worker_destroy(w->ucp);
	w->ucp = NULL;
}

void worker_close(struct worker *w)
{
	if (w->ucp)
		ucp_worker_destroy(w->ucp);
	if (w->context)
		ucp_cleanup(w->context);
	free(w->links);
	free(w);
}
