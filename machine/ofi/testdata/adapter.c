// Preloaded, this presents libfabric's TCP on loopback as the adapter that $ADAPTER
// names, with the habits that its provider's source shows.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
	mute = 1,           // the wait descriptor is never signalled
	traps = 2,          // it installs signal handlers
	lags = 4,           // its API is older than the library's
	slingshot = 8,      // it has 48-bit tags and regions that belong to an endpoint, and needs variables
	unlisted_srq = 16,  // it reports that it has no shared receive queue
	refuses_srq = 32,   // it reports one, and cannot make it
	no_descriptor = 64, // it refuses a completion queue that has one
};

static const struct adapter {
	const char *name, *provider;
	int domains, habits;
} adapters[] = {
	{"psm2", "psm2", 2, mute | traps},
	{"psm3", "psm3", 2, mute | traps},
	{"opx", "opx", 1, mute | traps},
	{"efa", "efa", 4, no_descriptor},
	{"cxi", "cxi", 4, lags | slingshot},
	{"mlx5", "verbs;ofi_rxm", 1, 0},
	{"irdma", "verbs;ofi_rxm", 1, unlisted_srq},
	{"boastful", "verbs;ofi_rxm", 1, refuses_srq},
}, *adapter;

static struct fi_info *tcp; // what lies behind every domain

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

// Gives an object a copy of its table of methods, in which one is replaced.
#define OVERRIDE(table, method, wrapper, original)                                 \
	do {                                                                       \
		original = (table)->method;                                        \
		(table) = memcpy(malloc((table)->size), (table), (table)->size);   \
		(table)->method = wrapper;                                         \
	} while (0)

static struct fi_ops_fabric real_fabric;
static struct fi_ops_domain real_domain;
static struct fi_ops_av real_av;
static struct fi_ops_mr real_mr;
static struct fi_ops_tagged real_tagged;
static struct fi_ops real_cq, real_region;

static void require(int holds, const char *what)
{
	if (!holds) {
		fprintf(stderr, "%s needs %s\n", adapter->name, what);
		_exit(3);
	}
}

static int has(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }

static uint32_t newest_api(void)
{
	uint32_t headers = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
	uint32_t both = headers < fi_version() ? headers : fi_version();

	if (!(adapter->habits & lags))
		return both;
	return FI_MINOR(both) ? both - 1 : FI_VERSION(1, 22);
}

static void on_signal(int number) { require(0, "its signal handler to be removed"); }

static void trap(void)
{
	if (adapter->habits & traps) {
		signal(SIGSEGV, on_signal);
		signal(SIGTERM, on_signal);
	}
}

static void start(void)
{
	for (adapter = adapters; !has("ADAPTER", adapter->name);)
		adapter++;
	trap(); // as the constructor of a provider that libfabric loads
	if (adapter->habits & slingshot) {
		require(getenv("FI_CXI_RX_MATCH_MODE") && getenv("FI_MR_CACHE_MONITOR"), "its variables before libfabric starts");
		require(!has("FI_MR_CACHE_MAX_COUNT", "0") || has("FI_MR_CACHE_MONITOR", "disabled"), "a cache for its monitor");
	}
	setenv("FI_PROVIDER", "tcp", 1);
}

int fi_getinfo(uint32_t api, const char *node, const char *service, uint64_t flags, const struct fi_info *hints, struct fi_info **list)
{
	if (flags) // RxM asks for its core
		return NEXT(fi_getinfo)(api, node, service, flags, hints, list);
	if (!adapter)
		start();
	const char *name = hints->fabric_attr->prov_name;
	int hidden = adapter->habits & lags && api > newest_api();
	hidden |= adapter->habits & unlisted_srq && has("FI_OFI_RXM_USE_SRX", "1");
	if (hidden || (name && strcmp(name, adapter->provider)))
		return NEXT(fi_getinfo)(api, node, service, flags, hints, list);

	struct fi_info *local = fi_dupinfo(hints);
	local->caps = (local->caps & ~FI_REMOTE_COMM) | FI_LOCAL_COMM;
	local->addr_format = FI_SOCKADDR_IN;
	local->fabric_attr->prov_name = strdup("tcp;ofi_rxm");
	require(NEXT(fi_getinfo)(api, "127.0.0.1", NULL, FI_SOURCE, local, &tcp) == 0, "tcp;ofi_rxm");
	for (int i = 0; i < adapter->domains; i++, list = &(*list)->next) {
		struct fi_info *info = *list = fi_dupinfo(tcp);

		info->addr_format = FI_FORMAT_UNSPEC;
		info->fabric_attr->prov_name = strdup(adapter->provider);
		require(asprintf(&info->domain_attr->name, "%s%d", adapter->name, i) > 0, "memory");
		if (adapter->habits & slingshot) {
			int modes = FI_MR_ENDPOINT | FI_MR_ALLOCATED;

			require((hints->domain_attr->mr_mode & modes) == modes, "FI_MR_ENDPOINT and FI_MR_ALLOCATED");
			info->domain_attr->mr_mode |= modes;
			info->ep_attr->mem_tag_format = 0xaaaaaaaaaaaa;
		}
	}
	return 0;
}

static int cq_control(struct fid *cq, int command, void *arg)
{
	if (command != FI_GETWAIT)
		return real_cq.control(cq, command, arg);
	*(int *)arg = eventfd(0, EFD_CLOEXEC);
	return 0;
}

static int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context)
{
	if (adapter->habits & no_descriptor && attr->wait_obj == FI_WAIT_FD)
		return -FI_ENOSYS;
	int err = real_domain.cq_open(domain, attr, cq, context);
	if (!err && adapter->habits & mute)
		OVERRIDE((*cq)->fid.ops, control, cq_control, real_cq.control);
	return err;
}

static int av_insert(struct fid_av *av, const void *names, size_t n, fi_addr_t *addresses, uint64_t flags, void *context)
{
	trap();
	return real_av.insert(av, names, n, addresses, flags, context);
}

static int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context)
{
	int err = real_domain.av_open(domain, attr, av, context);

	if (!err)
		OVERRIDE((*av)->ops, insert, av_insert, real_av.insert);
	return err;
}

static ssize_t tagged_send(struct fid_ep *ep, const void *data, size_t size, void *desc, fi_addr_t to, uint64_t tag, void *context)
{
	require(tag >> 48 == 0, "tags of 48 bits");
	return real_tagged.send(ep, data, size, desc, to, tag, context);
}

static int endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
	if (adapter->habits & refuses_srq && has("FI_OFI_RXM_USE_SRX", "1"))
		return -FI_EOPNOTSUPP;
	int err = real_domain.endpoint(domain, tcp, ep, context);
	if (!err && adapter->habits & slingshot)
		OVERRIDE((*ep)->tagged, send, tagged_send, real_tagged.send);
	return err;
}

// A region has no key until it is bound and then enabled. Meanwhile this holds it.
static _Thread_local struct { uint64_t key; int bound; } unready;

static int region_bind(struct fid *mr, struct fid *to, uint64_t flags)
{
	unready.bound = to->fclass == FI_CLASS_EP;
	return 0;
}

static int region_control(struct fid *mr, int command, void *arg)
{
	require(command == FI_ENABLE && unready.bound, "a region to be bound before it is enabled");
	((struct fid_mr *)mr)->key = unready.key;
	return 0;
}

static int mr_reg(struct fid *domain, const void *data, size_t size, uint64_t access, uint64_t offset, uint64_t key,
		  uint64_t flags, struct fid_mr **mr, void *context)
{
	int err = real_mr.reg(domain, data, size, access, offset, key, flags, mr, context);

	if (err)
		return err;
	unready.key = (*mr)->key;
	unready.bound = 0;
	(*mr)->key = FI_KEY_NOTAVAIL;
	OVERRIDE((*mr)->fid.ops, bind, region_bind, real_region.bind);
	(*mr)->fid.ops->control = region_control;
	return 0;
}

static int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context)
{
	int err = real_fabric.domain(fabric, tcp, domain, context);

	if (err)
		return err;
	OVERRIDE((*domain)->ops, cq_open, cq_open, real_domain.cq_open);
	OVERRIDE((*domain)->ops, av_open, av_open, real_domain.av_open);
	OVERRIDE((*domain)->ops, endpoint, endpoint, real_domain.endpoint);
	if (adapter->habits & slingshot)
		OVERRIDE((*domain)->mr, reg, mr_reg, real_mr.reg);
	return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	if (strcmp(attr->prov_name, adapter->provider))
		return NEXT(fi_fabric)(attr, fabric, context);
	require(attr->api_version == newest_api(), "the newest API that it has");
	trap();
	int err = NEXT(fi_fabric)(tcp->fabric_attr, fabric, context);
	if (!err)
		OVERRIDE((*fabric)->ops, domain, domain_open, real_fabric.domain);
	return err;
}
