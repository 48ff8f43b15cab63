// Runs a kernel's blocks one after another, and a block's threads in turn. It checks every access.
#include "machine.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_SHARED = 99 << 10, MANY = 0xffff };

Block block;
_Alignas(128) u8 shared_memory[MOST_SHARED];

static const Kernel* kernel;
static u32 shared_bytes, thread_count;
static Thread threads[1024];
static jmp_buf abandon;

// Two accesses are ordered if a barrier lies between them, or an instruction of the warp that made both.
static u32 barriers, warp_steps[32];
typedef struct { u32 barriers, warp_step; u16 thread, warp; } Access;
static struct { Access write, read; } history[MOST_SHARED / 2];

void trap(const char* reason) {
    fprintf(stderr, "stand-in: %s in block (%u, %u, %u) of %s\n", reason, block.ctaid[0], block.ctaid[1],
            block.ctaid[2], kernel->name);
    longjmp(abandon, 1);
}

static int races(Access earlier, const Thread* t) {
    if (earlier.barriers != barriers || earlier.thread == t->number) return 0;
    return earlier.warp != t->number / 32 || earlier.warp_step == warp_steps[earlier.warp];
}

void* in_shared(Thread* t, u64 address, u32 size, int writes) {
    if (address + size > shared_bytes) trap("an access outside shared memory");
    if (address % size) trap("a misaligned access to shared memory");
    const Access now = {barriers, warp_steps[t->number / 32], t->number, t->number / 32};
    for (u32 pair = address / 2; pair < (address + size + 1) / 2; pair++) {
        Access *write = &history[pair].write, *read = &history[pair].read;
        if (races(*write, t) || (writes && races(*read, t))) trap("a race in shared memory");
        if (writes) *write = now;
        else if (read->barriers != barriers) *read = now;
        else *read = (Access){barriers, now.warp_step, read->thread == now.thread ? now.thread : MANY,
                              read->warp == now.warp ? now.warp : MANY};
    }
    return shared_memory + address;
}

static int within(u64 address, u32 size, const void* start, u64 bytes) {
    return address >= (u64)start && address + size <= (u64)start + bytes;
}

void* in_global(Thread* t, u64 address, u32 size, int writes) {
    if (!is_allocated(address, size) && !within(address, size, kernel->data, kernel->data_bytes))
        trap("an access outside every allocation");
    if (address % size) trap("a misaligned access");
    return (void*)address;
}

void* in_generic(Thread* t, u64 address, u32 size, int writes) {
    if (within(address, 1, shared_memory, MOST_SHARED)) return in_shared(t, address - (u64)shared_memory, size, writes);
    if (within(address, size, t->local, kernel->local_bytes)) return (void*)address;
    for (u32 i = 0; i < kernel->parameters && !writes; i++)
        if (within(address, size, block.parameters[i], kernel->parameter_sizes[i])) return (void*)address;
    return in_global(t, address, size, writes);
}

// A copy spoils its target at once and lands only when it is waited for, as it may on a card.
void copy_async(Thread* t, u32 to, u64 from, u32 size) {
    if (t->copy_count == sizeof t->copies / sizeof *t->copies) trap("too many copies in flight");
    memset(in_shared(t, to, size, 1), 0xff, size);
    t->copies[t->copy_count++] = (typeof(*t->copies)){to, size, t->copy_group, in_global(t, from, size, 0)};
}

void copy_wait(Thread* t, u32 pending) {
    u32 kept = 0;
    for (u32 i = 0; i < t->copy_count; i++) {
        typeof(*t->copies) copy = t->copies[i];
        if (copy.group + pending >= t->copy_group) t->copies[kept++] = copy;
        else memcpy(in_shared(t, copy.to, copy.size, 1), copy.from, copy.size);
    }
    t->copy_count = kept;
}

// ---- Instructions of a whole warp, with the layouts of the PTX manual

#define LANES for (int lane = 0; lane < 32; lane++)

void warp_sync(Thread* warp) { warp_steps[warp->number / 32]++; }

void warp_ballot(Thread* warp) {
    u32 votes = 0;
    LANES votes |= (u32)(warp[lane].state == AT_WARP && warp[lane].in[0]) << lane;
    LANES warp[lane].out[0] = votes;
}

// The operands are the mode (up, down, butterfly, index), the value, the other lane and the segment.
void warp_shfl(Thread* warp) {
    LANES {
        const u32* in = warp[lane].in;
        const int other = in[2] & 31, segment = in[3] >> 8 & 31, last = (lane & segment) | (in[3] & 31 & ~segment);
        const int sources[] = {lane - other, lane + other, lane ^ other, (lane & segment) | (other & ~segment)};
        const int source = sources[in[0] % 4], valid = in[0] == 0 ? source >= last : source <= last;
        warp[lane].out[0] = warp[valid ? source : lane].in[1];
        warp[lane].out[1] = valid;
    }
}

// The operands are a row's address, the number of matrices, and whether to transpose.
void warp_ldmatrix(Thread* warp) {
    for (u32 matrix = 0; matrix < warp->in[1]; matrix++) {
        const u16* rows[8];
        for (int row = 0; row < 8; row++) rows[row] = in_shared(&warp[8 * matrix + row], warp[8 * matrix + row].in[0], 16, 0);
        LANES {
            const int i = lane / 4, j = 2 * (lane % 4);
            warp[lane].out[matrix] = warp->in[2] ? rows[j][i] | (u32)rows[j + 1][i] << 16 : rows[i][j] | (u32)rows[i][j + 1] << 16;
        }
    }
}

// m16n8k16. The operands are four registers of A, two of B and four of C.
void warp_mma_bf16(Thread* warp) {
    f32 a[16][16], b[8][16];
    LANES for (int i = 0; i < 8; i++) {
        const int column = 2 * (lane % 4) + i % 2, shift = i % 2 * 16;
        a[lane / 4 + i / 2 % 2 * 8][column + i / 4 * 8] = from_bf16(warp[lane].in[i / 2] >> shift);
        if (i < 4) b[lane / 4][column + i / 2 * 8] = from_bf16(warp[lane].in[4 + i / 2] >> shift);
    }
    LANES for (int i = 0; i < 4; i++) {
        f32 sum = from_bits(warp[lane].in[6 + i]);
        for (int k = 0; k < 16; k++) sum += a[lane / 4 + i / 2 * 8][k] * b[2 * (lane % 4) + i % 2][k];
        warp[lane].out[i] = (Register){.f32 = sum}.u32;
    }
}

// ---- The schedule

// Runs a warp until each of its threads has exited or waits at a barrier.
static void run_warp(Thread* warp) {
    for (;;) {
        Thread* first = NULL;
        LANES {
            if (warp[lane].state == RUNNING) kernel->run(&warp[lane]);
            if (warp[lane].state == AT_WARP && !first) first = &warp[lane];
        }
        if (!first) return;
        const int needs_all = first->together == warp_mma_bf16 || first->together == warp_ldmatrix;
        LANES if (warp[lane].state == EXITED ? needs_all : warp[lane].resume != first->resume)
            trap("a warp's instruction that not all its threads reach");
        first->together(warp);
        LANES if (warp[lane].state == AT_WARP) warp[lane].state = RUNNING;
    }
}

static void run_block(void) {
    memset(shared_memory, 0xff, shared_bytes);
    for (u32 i = 0; i < (thread_count + 31) / 32 * 32; i++) {
        threads[i].state = i < thread_count ? RUNNING : EXITED;
        threads[i].resume = threads[i].copy_count = threads[i].copy_group = 0;
    }
    for (u32 site = 1; site;) {
        barriers++;
        for (u32 i = 0; i < thread_count; i += 32) run_warp(&threads[i]);
        site = 0;
        for (u32 i = 0; i < thread_count; i++) {
            if (threads[i].state != AT_BARRIER) continue;
            if (site && site != threads[i].resume) trap("threads that wait at different barriers");
            site = threads[i].resume;
            threads[i].state = RUNNING;
        }
    }
}

// Returns 0, or the driver's code for an invalid value or for an illegal address.
int run_grid(const Kernel* launched, const u32 grid[3], const u32 size[3], u32 dynamic_bytes, void** parameters) {
    kernel = launched;
    thread_count = size[0] * size[1] * size[2];
    shared_bytes = kernel->shared_bytes + dynamic_bytes;
    const u64 blocks = (u64)grid[0] * grid[1] * grid[2];
    if (!blocks || grid[1] > 65535 || grid[2] > 65535 || !thread_count || thread_count > 1024 || shared_bytes > MOST_SHARED) return 1;

    const size_t local = (kernel->local_bytes + 63) / 64 * 64, each = local + (kernel->registers + 7) / 8 * 64;
    u8* memory = aligned_alloc(64, each * thread_count + 64);
    memset(memory, 0xff, each * thread_count);
    for (u32 i = 0; i < thread_count; i++) {
        Thread* t = &threads[i];
        t->tid[0] = i % size[0], t->tid[1] = i / size[0] % size[1], t->tid[2] = i / size[0] / size[1];
        t->number = i, t->local = memory + i * each, t->registers = (Register*)(t->local + local);
    }
    block = (Block){{0}, {size[0], size[1], size[2]}, {grid[0], grid[1], grid[2]}, parameters};
    if (setjmp(abandon)) return 700;
    for (u64 i = 0; i < blocks; i++) {
        block.ctaid[0] = i % grid[0], block.ctaid[1] = i / grid[0] % grid[1], block.ctaid[2] = i / grid[0] / grid[1];
        run_block();
    }
    free(memory);
    return 0;
}
