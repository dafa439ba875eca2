//go:build ibverbs

package verbs

/*
#include <infiniband/verbs.h>

static int take_notices(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	void *context;
	int n = 0;

	while (ibv_get_cq_event(channel, &cq, &context) == 0)
		n++;
	if (n > 0)
		ibv_ack_cq_events(cq, n);
	return n;
}

struct event { int type, port; uint32_t qpn; };

static struct event take_event(struct ibv_context *context)
{
	struct ibv_async_event e;

	if (ibv_get_async_event(context, &e) != 0)
		return (struct event){.type = -1};
	struct event out = {.type = e.event_type};
	switch (e.event_type) {
	case IBV_EVENT_QP_FATAL: case IBV_EVENT_QP_REQ_ERR: case IBV_EVENT_QP_ACCESS_ERR:
		out.qpn = e.element.qp->qp_num;
		break;
	case IBV_EVENT_PORT_ACTIVE: case IBV_EVENT_PORT_ERR: case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE: case IBV_EVENT_SM_CHANGE: case IBV_EVENT_CLIENT_REREGISTER:
	case IBV_EVENT_GID_CHANGE:
		out.port = e.element.port_num;
		break;
	default:
		break;
	}
	ibv_ack_async_event(&e);
	return out;
}
*/
import "C"

// Arm asks for one notice, at the next completion.
func (a *Adapter) Arm() error { return check("ibv_req_notify_cq", C.ibv_req_notify_cq(a.cq, 0)) }

// NoticeFD is readable when a notice waits.
func (a *Adapter) NoticeFD() int { return int(a.channel.fd) }

// TakeNotices acknowledges the waiting notices and reports whether there were any.
// NoticeFD must be non-blocking.
func (a *Adapter) TakeNotices() bool { return C.take_notices(a.channel) > 0 }

// Severity says what an Event means for the job.
type Severity uint8

// The severities.
const (
	Routine Severity = iota
	Warning          // transfers may now fail, and will say so themselves
	Fatal            // a queue, or the adapter, is beyond use
)

// Event is an asynchronous event.
type Event struct {
	Text     string
	Severity Severity
	QPN      uint32 // of the queue pair that failed, or 0
}

// EventFD is readable when an Event waits.
func (a *Adapter) EventFD() int { return int(a.context.async_fd) }

// TakeEvent acknowledges and returns the next event, if there is one. EventFD must
// be non-blocking.
func (a *Adapter) TakeEvent() (Event, bool) {
	e := C.take_event(a.context)
	if e._type < 0 {
		return Event{}, false
	}
	event := Event{Text: C.GoString(C.ibv_event_type_str(uint32(e._type))), QPN: uint32(e.qpn)}
	switch e._type {
	case C.IBV_EVENT_QP_FATAL, C.IBV_EVENT_QP_REQ_ERR, C.IBV_EVENT_QP_ACCESS_ERR,
		C.IBV_EVENT_CQ_ERR, C.IBV_EVENT_SRQ_ERR, C.IBV_EVENT_DEVICE_FATAL:
		event.Severity = Fatal
	case C.IBV_EVENT_PORT_ERR, C.IBV_EVENT_LID_CHANGE, C.IBV_EVENT_PKEY_CHANGE, C.IBV_EVENT_GID_CHANGE:
		if e.port == C.int(a.port) {
			event.Severity = Warning
		}
	}
	return event, true
}
