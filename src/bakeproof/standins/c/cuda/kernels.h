// The kernels that a process has. Launching one runs nothing, but fails where a GPU's would.
#pragma once

#include "device_code.h"

typedef struct {
    // A library's own code, which is judged when a kernel is used. NULL once `verdict` holds.
    const void *image;
    Verdict verdict;
    const char *path;  // of whatever loaded the code, if `image` is NULL
    const char *first_kernel;  // its name, in a library that was loaded as a cubin in memory
} Module;

// From now on `handle` names a kernel of that module, to the driver and the runtime alike.
void add_kernel(const void *handle, const Module *module);

// NULL for a handle that names no kernel.
const Module *module_of(const void *handle);

Verdict judge_kernel(const void *handle);

// Like judge_kernel, but a failure is noted: the caller isn't merely asking.
Status use_kernel(const void *handle);
