// What the translated kernels, the driver and the libraries share.
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef float f32;
typedef double f64;

typedef union {
    u8 u8; u16 u16; u32 u32; u64 u64; s8 s8; s16 s16; s32 s32; s64 s64; f32 f32; f64 f64;
} Register;

typedef enum { RUNNING, AT_BARRIER, AT_WARP, EXITED } State;

// A kernel is a function that returns wherever its thread must wait, and goes on from `resume`.
typedef struct Thread {
    u32 tid[3], number, resume;
    State state;
    Register* registers;
    u8* local;
    // An instruction of the whole warp, with this thread's operands and results.
    void (*together)(struct Thread* warp);
    u32 in[10], out[4];
    struct { u32 to, size, group; const void* from; } copies[96];
    u32 copy_count, copy_group;
} Thread;

typedef struct {
    const char* name;
    void (*run)(Thread*);
    u32 registers, local_bytes, shared_bytes, parameters, parameter_sizes[64];
    // The module's own variables.
    const u8* data;
    u32 data_bytes;
} Kernel;

typedef struct { u32 ctaid[3], ntid[3], nctaid[3]; void** parameters; } Block;
extern Block block;
extern u8 shared_memory[];

// Each checks an access, and returns its place on the host.
void* in_global(Thread*, u64 address, u32 size, int writes);
void* in_shared(Thread*, u64 address, u32 size, int writes);
void* in_generic(Thread*, u64 address, u32 size, int writes);
void copy_async(Thread*, u32 to, u64 from, u32 size);
void copy_wait(Thread*, u32 pending);
void trap(const char* reason);

void warp_sync(Thread*), warp_ballot(Thread*), warp_mma_bf16(Thread*), warp_ldmatrix(Thread*);
void warp_shfl(Thread*);

static inline f32 from_bits(u32 bits) { return (Register){.u32 = bits}.f32; }
static inline f32 from_bf16(u16 bits) { return from_bits((u32)bits << 16); }
static inline u16 to_bf16(f32 x) {
    u32 bits = (Register){.f32 = x}.u32;
    return isnan(x) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
static inline f32 from_f16(u16 bits) { _Float16 x; memcpy(&x, &bits, 2); return x; }
static inline u16 to_f16(f32 x) { _Float16 y = x; u16 bits; memcpy(&bits, &y, 2); return bits; }

// Between the machine and the driver.
int run_grid(const Kernel*, const u32 grid[3], const u32 size[3], u32 dynamic_bytes, void** parameters);
int is_allocated(u64 address, u64 size);

// For the libraries: runs `work` on a copy of `data`, at once or whenever the stream's graph is replayed.
int stand_in_enqueue(void* stream, const char* name, int (*work)(void*), const void* data, size_t size);
int stand_in_plants(const char* fault);
