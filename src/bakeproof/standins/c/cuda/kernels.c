#include "kernels.h"

#include <pthread.h>
#include <stdlib.h>

// PyTorch and vLLM register tens of thousands of kernels as they load. A prime spreads addresses.
enum { BUCKETS = 65521 };

typedef struct Kernel {
    const void *handle;
    const Module *module;
    struct Kernel *next;
} Kernel;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Kernel *buckets[BUCKETS];

// The newest comes first, so it hides one that an unloaded library had at the same address.
void add_kernel(const void *handle, const Module *module) {
    Kernel *kernel = malloc(sizeof *kernel), **bucket = &buckets[(uintptr_t)handle % BUCKETS];
    pthread_mutex_lock(&lock);
    *kernel = (Kernel){handle, module, *bucket};
    *bucket = kernel;
    pthread_mutex_unlock(&lock);
}

const Module *module_of(const void *handle) {
    pthread_mutex_lock(&lock);
    const Kernel *kernel = buckets[(uintptr_t)handle % BUCKETS];
    pthread_mutex_unlock(&lock);
    while (kernel && kernel->handle != handle) {
        kernel = kernel->next;
    }
    return kernel ? kernel->module : NULL;
}

Verdict judge_kernel(const void *handle) {
    const Module *module = module_of(handle);
    if (!module) {
        return (Verdict){.status = gap("the kernels of %s", library_at(handle))};
    }
    return module->image ? judge_code(module->image) : module->verdict;
}

Status use_kernel(const void *handle) {
    trace_launch();
    Status status = judge_kernel(handle).status;
    if (status == NO_KERNEL_IMAGE || status == INVALID_PTX || status == UNSUPPORTED_PTX_VERSION) {
        const Module *module = module_of(handle);
        trace("no-kernel", module->image ? library_at(module->image) : module->path);
    }
    return status;
}
