// Decides whether the simulated GPU could run a piece of device code.
#pragma once

#include "status.h"

typedef struct {
    Status status;     // SUCCESS, NO_KERNEL_IMAGE, INVALID_PTX or UNSUPPORTED_PTX_VERSION
    int architecture;  // of the code that would run: 90 is sm_90
    bool is_ptx;       // so the driver would compile it for the GPU's own architecture
} Verdict;

// Takes a fatbin, the compiler's wrapper around one, a cubin, or the text of PTX.
Verdict judge_code(const void *image);

// A copy of the name of a cubin's first kernel. NULL for any other form of code.
char *name_first_kernel(const void *image);
