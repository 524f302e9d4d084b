// The ways in which device code enters a process. Modules are small, and are never freed.
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels.h"

// nvcc adds calls of these to every library, as the toolkit's crt/host_runtime.h declares them.

EXPORT Module *__cudaRegisterFatBinary(const void *wrapper) {
    Module *module = calloc(1, sizeof *module);
    module->image = wrapper;
    return module;
}

EXPORT void __cudaRegisterFunction(Module *module, const void *host_function, char *device_function,
                                   const char *name, int thread_limit, void *thread_id,
                                   void *block_id, void *block, void *grid, int *warp_size) {
    add_kernel(host_function, module);
}

EXPORT void __cudaRegisterManagedVar(Module *module, void **host_pointer, char *device_address,
                                     const char *name, int is_extern, size_t size, int is_constant,
                                     int is_global) {
    *host_pointer = calloc(1, size);
}

EXPORT Status cudaGetKernel(const void **kernel, const void *host_function) {
    *kernel = host_function;
    return SUCCESS;
}
ALIAS(cudaGetKernel, __cudaGetKernel);
ALIAS(cudaGetKernel, cudaGetFuncBySymbol);
ALIAS(cudaGetKernel, cuKernelGetFunction);
ALIAS(cudaGetKernel, cuLibraryGetModule);

// Code that is loaded at run time, such as Triton's. The caller may free it, so it is judged now.

static Module *load(const void *image, const char *path) {
    Module *module = calloc(1, sizeof *module);
    module->verdict = judge_code(image);
    module->path = strdup(path);
    add_kernel(module, module);  // Its kernels fare alike, so one handle serves for them all.
    return module;
}

static Status load_file(Module **module, const char *path) {
    struct stat about;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return FILE_NOT_FOUND;
    }
    size_t size = fstat(file, &about) == 0 ? about.st_size : 0;
    char *image = calloc(1, size + sizeof(Elf64_Ehdr));  // Zeros end PTX, and pad a short header.
    bool is_read = size > 0 && read(file, image, size) == (ssize_t)size;
    close(file);
    if (is_read) {
        *module = load(image, path);
    }
    free(image);
    return is_read ? SUCCESS : INVALID_IMAGE;
}

// A module with no code for the GPU fails as it loads. A library fails when asked for a kernel.

EXPORT Status cuModuleLoadData(Module **module, const void *image) {
    *module = load(image, CALLER);
    return use_kernel(*module);
}
ALIAS(cuModuleLoadData, cuModuleLoadFatBinary);

EXPORT Status cuModuleLoadDataEx(Module **module, const void *image, unsigned option_count,
                                 int *options, void **values) {
    *module = load(image, CALLER);
    return use_kernel(*module);
}

EXPORT Status cuModuleLoad(Module **module, const char *path) {
    Status status = load_file(module, path);
    return status == SUCCESS ? use_kernel(*module) : status;
}

EXPORT Status cuLibraryLoadData(Module **library, const void *image, int *jit_options,
                                void **jit_values, unsigned jit_count, int *options, void **values,
                                unsigned count) {
    *library = load(image, CALLER);
    (*library)->first_kernel = name_first_kernel(image);
    return SUCCESS;
}
ALIAS(cuLibraryLoadData, cudaLibraryLoadData);

EXPORT Status cuLibraryLoadFromFile(Module **library, const char *path, int *jit_options,
                                    void **jit_values, unsigned jit_count, int *options,
                                    void **values, unsigned count) {
    return load_file(library, path);
}
ALIAS(cuLibraryLoadFromFile, cudaLibraryLoadFromFile);

EXPORT Status cuModuleGetFunction(const void **kernel, Module *module, const char *name) {
    *kernel = module;
    return use_kernel(module);
}
ALIAS(cuModuleGetFunction, cuLibraryGetKernel);

EXPORT Status cudaLibraryGetKernel(const void **kernel, Module *library, const char *name) {
    return remember(cuModuleGetFunction(kernel, library, name));
}

// Those who ask, such as DeepGEMM, have compiled one kernel into the library.
EXPORT Status cuLibraryGetKernelCount(unsigned *count, Module *library) {
    *count = 1;
    return SUCCESS;
}
ALIAS(cuLibraryGetKernelCount, cudaLibraryGetKernelCount);

EXPORT Status cuLibraryEnumerateKernels(const void **kernels, unsigned count, Module *library) {
    if (count > 0) {
        kernels[0] = library;
    }
    return SUCCESS;
}
ALIAS(cuLibraryEnumerateKernels, cudaLibraryEnumerateKernels);

EXPORT Status cuKernelGetName(const char **name, const void *kernel) {
    const Module *module = module_of(kernel);
    if (!module || !module->first_kernel) {
        return gap("%s", "cuKernelGetName");
    }
    *name = module->first_kernel;
    return SUCCESS;
}
