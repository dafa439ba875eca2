//go:build ofi

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <string.h>

// Libraries that libfabric links install handlers as they load. Go would pass on to those
// the signals that it means to die of, and they would exit with 1 instead. This runs after
// their constructors, and before Go starts.
__attribute__((constructor)) static void drop_handlers(void)
{
	static const char *const owners[] = {"/libfabric.", "/libinfinipath.", "/libpsm"};

	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		Dl_info owner;

		if (sigaction(number, NULL, &action) != 0 || !dladdr(action.sa_handler, &owner) || !owner.dli_fname)
			continue;
		for (size_t i = 0; i < sizeof owners / sizeof *owners; i++)
			if (strstr(owner.dli_fname, owners[i]))
				signal(number, SIG_DFL);
	}
}
