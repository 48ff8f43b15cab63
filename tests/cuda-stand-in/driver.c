// The part of NVIDIA's driver API that CubeCL uses, on host memory. Work runs as it is queued.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "machine.h"

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_PTX = 218, NOT_FOUND = 500, CAPTURE_UNSUPPORTED = 900 };

typedef struct { int (*work)(void*); void* data; } Node;
typedef struct { Node* nodes; size_t count; } Graph;
typedef struct { Graph* recording; } Stream;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
// As on a card, a kernel's fault fails every later call.
static int fault;

static u64 setting(const char* name, u64 otherwise) { return getenv(name) ? strtoull(getenv(name), NULL, 10) : otherwise; }

int stand_in_plants(const char* name) { return getenv("STAND_IN_FAULT") && !strcmp(getenv("STAND_IN_FAULT"), name); }

static void note(const char* event, const char* about) {
    FILE* log = getenv("STAND_IN_LOG") ? fopen(getenv("STAND_IN_LOG"), "a") : NULL;
    if (log) fprintf(log, "%s %s\n", event, about), fclose(log);
}

// ---- The card

#define SUCCEEDS(name) int name() { return 0; }
SUCCEEDS(cuInit) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuDevicePrimaryCtxRelease_v2) SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuEventDestroy_v2) SUCCEEDS(cuEventRecord) SUCCEEDS(cuStreamWaitEvent) SUCCEEDS(cuGraphUpload)
SUCCEEDS(cuGraphDestroy) SUCCEEDS(cuGraphExecDestroy)

static u64 capacity(void) { return setting("STAND_IN_MEMORY", 4ull << 30); }

int cuDriverGetVersion(int* version) { return *version = setting("STAND_IN_VERSION", 13000), 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device, int number) { return *device = 0, number ? 101 : 0; }
int cuCtxGetDevice(int* device) { return *device = 0, 0; }
int cuDeviceGetName(char* name, int room) { return snprintf(name, room, "stand-in"), 0; }
int cuDeviceGetPCIBusId() { return INVALID_VALUE; }
int cuDeviceTotalMem_v2(size_t* bytes) { return *bytes = capacity(), 0; }
int cuDevicePrimaryCtxRetain(void** context) { return *context = &lock, 0; }
int cuCtxGetCurrent(void** context) { return *context = &lock, 0; }

int cuGetErrorString(int error, const char** text) {
    return *text = error == OUT_OF_MEMORY ? "out of memory" : error == 700 ? "an illegal access" : "refused", 0;
}
int cuGetErrorName(int error, const char** text) { return cuGetErrorString(error, text); }

// No card has capability 8.5, so NVRTC has no machine code for it and gives the PTX of 8.0.
int cuDeviceGetAttribute(int* value, int attribute) {
    const int capability = setting("STAND_IN_CAPABILITY", 85);
    const int values[] = {[1] = 1024, 1024, 1024, 64, INT32_MAX, 65535, 65535, 48 << 10, [10] = 32, [16] = 2,
                          [75] = capability / 10, capability % 10, [97] = 99 << 10};
    return *value = attribute < sizeof values / sizeof *values ? values[attribute] : 0, 0;
}

// ---- Memory

static struct { u64 start, size; } allocations[1 << 14];
static u64 allocation_count, allocated;

int is_allocated(u64 address, u64 size) {
    static u64 last;
    for (u64 tries = 0; tries < allocation_count; tries++, last++) {
        if (last >= allocation_count) last = 0;
        if (address >= allocations[last].start && address + size <= allocations[last].start + allocations[last].size) return 1;
    }
    return 0;
}

int cuMemGetInfo_v2(size_t* free, size_t* total) { return *free = capacity() - allocated, *total = capacity(), 0; }

// New memory is all NaN, so that reading what nothing wrote shows.
int cuMemAlloc_v2(u64* address, size_t size) {
    if (allocated + size > capacity() || allocation_count == sizeof allocations / sizeof *allocations) return OUT_OF_MEMORY;
    *address = (u64)memset(aligned_alloc(512, (size + 511) / 512 * 512), 0xff, size);
    pthread_mutex_lock(&lock);
    allocations[allocation_count++] = (typeof(*allocations)){*address, size};
    allocated += size;
    return pthread_mutex_unlock(&lock);
}

int cuMemFree_v2(u64 address) {
    pthread_mutex_lock(&lock);
    for (u64 i = 0; i < allocation_count; i++) {
        if (allocations[i].start != address) continue;
        allocated -= allocations[i].size;
        allocations[i] = allocations[--allocation_count];
        free((void*)address);
    }
    return pthread_mutex_unlock(&lock);
}

int cuMemAllocHost_v2(void** place, size_t size) { return *place = aligned_alloc(512, (size + 511) / 512 * 512), 0; }
int cuMemFreeHost(void* place) { return free(place), 0; }

static int copy(void* to, const void* from, size_t size, u64 on_device, Stream* stream) {
    if (stream->recording) return CAPTURE_UNSUPPORTED;
    if (fault || (size && !is_allocated(on_device, size))) return fault ?: INVALID_VALUE;
    return memcpy(to, from, size), 0;
}
int cuMemcpyHtoDAsync_v2(void* to, void* from, size_t size, Stream* stream) { return copy(to, from, size, (u64)to, stream); }
int cuMemcpyDtoHAsync_v2(void* to, void* from, size_t size, Stream* stream) { return copy(to, from, size, (u64)from, stream); }
int cuMemcpyDtoDAsync_v2(void* to, void* from, size_t size, Stream* stream) { return copy(to, from, size, (u64)to, stream); }

// ---- Streams and graphs

int cuStreamCreate(Stream** stream) { return *stream = calloc(1, sizeof **stream), 0; }
int cuEventCreate(void** event) { return *event = &lock, 0; }
int cuEventSynchronize() { return note("wait", "event"), fault; }
int cuEventQuery() { return fault; }
int cuStreamSynchronize(Stream* stream) { return note("wait", "stream"), stream->recording ? CAPTURE_UNSUPPORTED : fault; }

static int perform(Node node) {
    pthread_mutex_lock(&lock);
    const int outcome = fault ?: node.work(node.data);
    if (outcome != INVALID_VALUE) fault = outcome;
    return pthread_mutex_unlock(&lock), outcome;
}

int stand_in_enqueue(void* stream, const char* name, int (*work)(void*), const void* data, size_t size) {
    Graph* graph = ((Stream*)stream)->recording;
    if (!graph) return note("launch", name), perform((Node){work, (void*)data});
    graph->nodes = reallocarray(graph->nodes, graph->count + 1, sizeof(Node));
    graph->nodes[graph->count++] = (Node){work, memcpy(malloc(size), data, size)};
    return 0;
}

int cuStreamBeginCapture_v2(Stream* stream) { return stream->recording = calloc(1, sizeof(Graph)), 0; }
int cuStreamEndCapture(Stream* stream, Graph** graph) { return *graph = stream->recording, stream->recording = NULL, 0; }
int cuGraphGetNodes(Graph* graph, void** nodes, size_t* count) { return *count = graph->count, 0; }
int cuGraphNodeGetType(void* node, int* type) { return *type = 0, 0; }
int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph) { return *executable = graph, 0; }

int cuGraphLaunch(Graph* graph) {
    char count[24];
    snprintf(count, sizeof count, "%zu", graph->count);
    note("replay", count);
    int outcome = 0;
    for (size_t i = stand_in_plants("replay") ? graph->count / 2 : 0; i < graph->count && !outcome; i++) outcome = perform(graph->nodes[i]);
    return outcome;
}

// ---- Kernels

typedef struct { const Kernel* kernel; int most_shared; } Function;
typedef struct { const Kernel* kernels; Function functions[8]; } Module;

// Translations are kept, under a hash of their PTX.
int cuModuleLoadData(Module** module, const char* ptx) {
    u64 hash = 0xcbf29ce484222325 + stand_in_plants("index") + 2 * stand_in_plants("barrier");
    for (const char* at = ptx; *at; at++) hash = (hash ^ *at) * 0x100000001b3;
    char path[4096], command[8300];
    snprintf(path, sizeof path, OUT "/translated/%016lx.so", hash);
    if (access(path, R_OK)) {
        snprintf(command, sizeof command, "python3 -B '" HERE "/translate.py' '%s'", path);
        FILE* translator = popen(command, "w");
        fputs(ptx, translator);
        if (pclose(translator)) return INVALID_PTX;
    }
    void* library = dlopen(path, RTLD_NOW);
    if (!library) return fprintf(stderr, "stand-in: %s\n", dlerror()), INVALID_PTX;
    *module = calloc(1, sizeof **module);
    (*module)->kernels = dlsym(library, "kernels");
    return note("compile", (*module)->kernels->name), 0;
}

int cuModuleGetFunction(Function** function, Module* module, const char* name) {
    for (int i = 0; i < 8 && module->kernels[i].name; i++)
        if (!strcmp(module->kernels[i].name, name)) return (*function = &module->functions[i])->kernel = &module->kernels[i], 0;
    return NOT_FOUND;
}

int cuFuncSetAttribute(Function* function, int attribute, int value) {
    if (attribute != 8 || value > 99 << 10) return INVALID_VALUE;
    return function->most_shared = value, 0;
}

typedef struct { const Kernel* kernel; u32 grid[3], size[3], shared; _Alignas(16) u8 arguments[4096]; } Launch;

static int run_launch(void* data) {
    Launch* launch = data;
    void* parameters[64];
    for (u32 i = 0, at = 0; i < launch->kernel->parameters; at += (launch->kernel->parameter_sizes[i++] + 15) / 16 * 16)
        parameters[i] = launch->arguments + at;
    return run_grid(launch->kernel, launch->grid, launch->size, launch->shared, parameters);
}

int cuLaunchKernel(Function* function, u32 gx, u32 gy, u32 gz, u32 x, u32 y, u32 z, u32 shared, Stream* stream, void** parameters) {
    const Kernel* kernel = function->kernel;
    if (shared > (function->most_shared ?: 48 << 10)) return INVALID_VALUE;
    Launch launch = {kernel, {gx, gy, gz}, {x, y, z}, shared};
    for (u32 i = 0, at = 0; i < kernel->parameters; at += (kernel->parameter_sizes[i++] + 15) / 16 * 16)
        memcpy(launch.arguments + at, parameters[i], kernel->parameter_sizes[i]);
    return stand_in_enqueue(stream, kernel->name, run_launch, &launch, sizeof launch);
}
