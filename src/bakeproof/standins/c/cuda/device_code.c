#include "device_code.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "gpu.h"

static const uint32_t FATBIN_MAGIC = 0xBA55ED50, WRAPPER_MAGIC = 0x466243B1;
enum { KIND_PTX = 1, KIND_CUBIN = 2 };
enum { FLAG_ONE_ARCHITECTURE = 1 << 20, FLAG_ONE_FAMILY = 1 << 21 };  // as in sm_90a, sm_100f
// From this version on, a cubin's architecture is the second byte of its flags, not the first.
enum { SECOND_CUBIN_ABI = 8 };
enum { ENTRY_SYMBOL = 0x10 };  // in st_other: a kernel, and not a function that one calls

typedef struct {
    uint32_t magic, version;
    const void *fatbin;
} Wrapper;

typedef struct __attribute__((packed)) {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
} Fatbin;

typedef struct __attribute__((packed)) {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t compressed_size, options_offset;
    uint16_t minor, major;  // of the PTX language
    uint32_t architecture, name_offset, name_size;
    uint64_t flags;
} Entry;

static bool fits(const Entry *entry) {
    int built_for = entry->architecture, actual = gpu()->capability;
    if (entry->flags & FLAG_ONE_ARCHITECTURE) {
        return built_for == actual;
    }
    bool is_for_one_family = entry->kind == KIND_CUBIN || entry->flags & FLAG_ONE_FAMILY;
    return built_for <= actual && (!is_for_one_family || built_for / 10 == actual / 10);
}

static bool is_too_new(const Entry *entry) {
    return entry->kind == KIND_PTX && entry->major * 10 + entry->minor > gpu()->newest_ptx;
}

static Verdict judge_entry(const Entry *entry) {
    Status misfit = entry->kind == KIND_PTX ? INVALID_PTX : NO_KERNEL_IMAGE;
    Status status = is_too_new(entry) ? UNSUPPORTED_PTX_VERSION : fits(entry) ? SUCCESS : misfit;
    return (Verdict){status, entry->architecture, entry->kind == KIND_PTX};
}

// Code in a form that isn't known here gets the benefit of the doubt.
static Verdict unknown_form(void) { return (Verdict){SUCCESS, gpu()->capability, false}; }

// The driver takes the nearest cubin, or else the nearest PTX. It tries no second one.
static Verdict judge_fatbin(const Fatbin *fatbin) {
    const char *next = (const char *)fatbin + fatbin->header_size, *end = next + fatbin->size;
    const Entry *nearest[] = {[KIND_PTX] = NULL, [KIND_CUBIN] = NULL};
    bool has_code = false;
    while (next + sizeof(Entry) <= end) {
        const Entry *entry = (const Entry *)next;
        if (entry->header_size < sizeof(Entry) || entry->size > (size_t)(end - next)) {
            return unknown_form();
        }
        next += entry->header_size + entry->size;
        if (entry->kind != KIND_PTX && entry->kind != KIND_CUBIN) {
            continue;
        }
        has_code = true;
        const Entry *rival = nearest[entry->kind];
        if (fits(entry) && (!rival || entry->architecture > rival->architecture)) {
            nearest[entry->kind] = entry;
        }
    }
    const Entry *chosen = nearest[KIND_CUBIN] ? nearest[KIND_CUBIN] : nearest[KIND_PTX];
    if (chosen) {
        return judge_entry(chosen);
    }
    return has_code ? (Verdict){.status = NO_KERNEL_IMAGE} : unknown_form();
}

static Verdict judge_cubin(const void *image) {
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    int shift = header.e_ident[EI_ABIVERSION] >= SECOND_CUBIN_ABI ? 8 : 0;
    Entry entry = {.kind = KIND_CUBIN, .architecture = header.e_flags >> shift & 0xFF};
    return judge_entry(&entry);
}

static Verdict judge_ptx(const char *text) {
    const char *version = strstr(text, ".version "), *target = strstr(text, ".target sm_");
    unsigned major, minor, architecture;
    char suffix = '\0';
    if (!version || !target || sscanf(version, ".version %u.%u", &major, &minor) != 2 ||
        sscanf(target, ".target sm_%u%c", &architecture, &suffix) < 1) {
        return unknown_form();
    }
    Entry entry = {.kind = KIND_PTX, .major = major, .minor = minor, .architecture = architecture};
    if (suffix == 'a' || suffix == 'f') {
        entry.flags = suffix == 'a' ? FLAG_ONE_ARCHITECTURE : FLAG_ONE_FAMILY;
    }
    return judge_entry(&entry);
}

Verdict judge_code(const void *image) {
    uint32_t magic;
    memcpy(&magic, image, sizeof magic);
    if (magic == WRAPPER_MAGIC) {
        return judge_code(((const Wrapper *)image)->fatbin);
    }
    if (magic == FATBIN_MAGIC) {
        return judge_fatbin(image);
    }
    return memcmp(image, ELFMAG, SELFMAG) == 0 ? judge_cubin(image) : judge_ptx(image);
}

char *name_first_kernel(const void *image) {
    if (memcmp(image, ELFMAG, SELFMAG) != 0) {
        return NULL;
    }
    const char *start = image;
    Elf64_Ehdr header;
    memcpy(&header, start, sizeof header);
    for (unsigned index = 0; index < header.e_shnum; index++) {
        Elf64_Shdr table, names;
        memcpy(&table, start + header.e_shoff + index * sizeof table, sizeof table);
        if (table.sh_type != SHT_SYMTAB) {
            continue;
        }
        memcpy(&names, start + header.e_shoff + table.sh_link * sizeof names, sizeof names);
        Elf64_Sym symbol;
        for (size_t at = 0; at + sizeof symbol <= table.sh_size; at += sizeof symbol) {
            memcpy(&symbol, start + table.sh_offset + at, sizeof symbol);
            if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_other & ENTRY_SYMBOL) {
                return strdup(start + names.sh_offset + symbol.st_name);
            }
        }
    }
    return NULL;
}
