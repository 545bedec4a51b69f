/* Stands in for NVIDIA's libnvidia-ml.so.1, with three GPUs. Each macro makes it another driver:
   OLD lacks the newer calls, MISMATCHED fails to start, LOST has lost GPU 1, CRASHES and HANGS do that. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, GPU_IS_LOST = 15, VERSION_MISMATCH = 18 };

typedef struct { const char *id, *name; unsigned bus; unsigned long long mib, reserved; int major, minor, ecc; } Gpu;
typedef struct { char short_id[16]; unsigned domain, bus, device; } Pci;
typedef struct { unsigned long long total, free, used; } Memory;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory2;

static Gpu gpus[] = {
    {"aaaa1111", "NVIDIA A100", 0x3b, 40960, 600, 8, 0, 1},
    {"bbbb2222", "Tesla T4", 0x5e, 15360, 400, 7, 5, -1},
    {"bbbb3333", "Tesla T4", 0x86, 0, 0, 7, 5, 0},
};

int nvmlInitWithFlags(unsigned flags) {
#if defined MISMATCHED
    return VERSION_MISMATCH;
#elif defined CRASHES
    raise(SIGKILL);
#elif defined HANGS
    pause();
#endif
    return OK;
}

int nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "610.43.02"); return OK; }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = 13030; return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 3; return OK; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **gpu) {
#ifdef LOST
    if (index == 1) return GPU_IS_LOST;
#endif
    *gpu = &gpus[index];
    return OK;
}

int nvmlDeviceGetUUID(Gpu *gpu, char *text, unsigned size) {
    snprintf(text, size, "GPU-%s-0000-0000-0000-000000000000", gpu->id);
    return OK;
}

int nvmlDeviceGetName(Gpu *gpu, char *text, unsigned size) { snprintf(text, size, "%s", gpu->name); return OK; }
int nvmlDeviceGetPciInfo_v3(Gpu *gpu, Pci *pci) { pci->bus = gpu->bus; return OK; }

int nvmlDeviceGetEccMode(Gpu *gpu, int *now, int *pending) {
    *now = *pending = gpu->ecc;
    return gpu->ecc < 0 ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetMemoryInfo(Gpu *gpu, Memory *memory) {
    memory->total = gpu->mib << 20;
    return gpu->mib ? OK : NOT_SUPPORTED;
}

#ifndef OLD
int nvmlDeviceGetMemoryInfo_v2(Gpu *gpu, Memory2 *memory) {
    memory->total = gpu->mib << 20;
    memory->reserved = gpu->reserved << 20;
    return gpu->mib ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetCudaComputeCapability(Gpu *gpu, int *major, int *minor) {
    *major = gpu->major;
    *minor = gpu->minor;
    return OK;
}
#endif
