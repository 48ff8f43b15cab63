// Grouped-query attention over a prefix tree on tensor cores, in bf16, for heads of size HEAD. The
// method is FlashAttention-2's (Dao, 2023), with keys that are listed and not consecutive.
//
// `layers/sight.rs` describes tiles, owners and entries. A warp holds 16 rows of the owners' side in
// registers. Rows of the other side pass through shared memory, 64 to a stage, while the next stage
// is on its way. On the queries' side, a row is one head of one query.
//
// In a fragment of 16 x 8, thread `lane` has rows `lane / 4` and `lane / 4 + 8`, and in each the
// columns `2 * (lane % 4)` and the next.

typedef unsigned int u32;
typedef unsigned long long u64;
typedef unsigned short bf16;

constexpr int THREADS = 128, ROWS = 64, OWNERS = 32;
// The padding puts the eight rows that `ldmatrix` reads in different banks.
constexpr int PITCH = HEAD + 8;
constexpr float LOG2_E = 1.44269504f, LOWEST = -1e30f;

#define INLINE __device__ __forceinline__
#define FOR(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define LANE (threadIdx.x % 32)
#define WARP (threadIdx.x / 32)

struct Sizes { u32 kv_heads, group, blocks; float scale; };
struct Tile { u32 first, owners, start, end; };

// Keys and values, or queries and their output's gradient.
struct Stage {
    bf16 x[ROWS][PITCH], y[ROWS][PITCH];
    u32 bits[ROWS];
    float log_sum[ROWS], pull[ROWS];
};

extern __shared__ __align__(16) Stage stages[];

// ---- Instructions

INLINE u32 shared_address(const void* place) { return (u32)__cvta_generic_to_shared(place); }

INLINE float exp2_fast(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE u32 pack(float low, float high) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

INLINE void copy_16(void* to, const void* from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from));
}

INLINE void copy_4(void* to, const void* from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from));
}

INLINE void multiply_add(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// ---- A warp's products

// 16 rows of a head each, as left factors.
struct Factor {
    u32 parts[HEAD / 16][4];

    // `heads` numbers this thread's two rows among the heads of `matrix`.
    INLINE Factor(const bf16* matrix, const u32 (&heads)[2]) {
        FOR(k, HEAD / 16) FOR(i, 4) {
            const bf16* row = matrix + (u64)heads[i % 2] * HEAD;
            parts[k][i] = *(const u32*)(row + 16 * k + 8 * (i / 2) + 2 * (LANE % 4));
        }
    }
};

// out = a rows^T, for 8 N rows of a stage.
template <int N> INLINE void dots(float (&out)[N][4], const Factor& a, const bf16 (*rows)[PITCH]) {
    FOR(n, N) FOR(i, 4) out[n][i] = 0;
    FOR(k, HEAD / 16) FOR(n, N / 2) {
        u32 b[4], from = shared_address(&rows[16 * n + LANE / 16 * 8 + LANE % 8][16 * k + LANE / 8 % 2 * 8]);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]) : "r"(from));
        multiply_add(out[2 * n], a.parts[k], b[0], b[1]);
        multiply_add(out[2 * n + 1], a.parts[k], b[2], b[3]);
    }
}

// sum += weights rows, for 8 N rows of a stage.
template <int N> INLINE void mix(float (&sum)[HEAD / 8][4], const float (&weights)[N][4], const bf16 (*rows)[PITCH]) {
    FOR(k, N / 2) {
        u32 a[4];
        FOR(i, 4) a[i] = pack(weights[2 * k + i / 2][i % 2 * 2], weights[2 * k + i / 2][i % 2 * 2 + 1]);
        FOR(n, HEAD / 16) {
            u32 b[4], from = shared_address(&rows[16 * k + LANE % 16][16 * n + LANE / 16 * 8]);
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]) : "r"(from));
            multiply_add(sum[2 * n], a, b[0], b[1]);
            multiply_add(sum[2 * n + 1], a, b[2], b[3]);
        }
    }
}

// The column of entry `i` of this thread's part of fragment `n`. Its row is number `i / 2` of the thread's two.
INLINE int column(int n, int i) { return 8 * n + 2 * (LANE % 4) + i % 2; }

// ---- The other side's rows

// Calls `work` on each stage of a tile's entries. An entry stands for `each` consecutive heads of `x`
// and `y`. If `log_sums` is given, each row also brings its log-sum and its pull.
template <int STAGES, typename Work>
INLINE void stream(const u32* sight, Tile tile, u32 kv_heads, u32 each, const bf16* x, const bf16* y,
                   const float* log_sums, const float* pulls, Work work) {
    const u32 count = (tile.end - tile.start) / 2 * each, steps = (count + ROWS - 1) / ROWS;
    const uint2* entries = (const uint2*)(sight + tile.start);
    const u32 first_row = threadIdx.x / 8, piece = threadIdx.x % 8;

    // Eight threads copy a row. They look up its entry a step before, so as not to wait for it.
    uint2 looked_up[4];
    auto look_up = [&](u32 step) {
        FOR(i, 4) looked_up[i] = entries[min(step * ROWS + first_row + 16 * i, count - 1) / each];
    };
    auto fetch = [&](u32 step) {
        Stage& stage = stages[step % STAGES];
        if (step < steps) {
            FOR(i, 4) {
                const u32 row = first_row + 16 * i, place = step * ROWS + row;
                const u32 head = (looked_up[i].x * kv_heads + blockIdx.y) * each + place % each;
                FOR(half, HEAD / 64) {
                    const u32 offset = 64 * half + 8 * piece;
                    copy_16(&stage.x[row][offset], x + (u64)head * HEAD + offset);
                    copy_16(&stage.y[row][offset], y + (u64)head * HEAD + offset);
                }
                if (piece == 0) stage.bits[row] = place < count ? looked_up[i].y : 0;
                if (log_sums && piece == 1) copy_4(&stage.log_sum[row], log_sums + head);
                if (log_sums && piece == 2) copy_4(&stage.pull[row], pulls + head);
            }
            look_up(step + 1);
        }
        asm volatile("cp.async.commit_group;");
    };

    look_up(0);
    FOR(step, STAGES - 1) fetch(step);
    for (u32 step = 0; step < steps; step++) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        // This stage is whole, and every warp has left the one that is filled next.
        __syncthreads();
        fetch(step + STAGES - 1);
        work(stages[step % STAGES]);
    }
}

// This thread's two rows, of a warp's 16 that begin at row `first` of a tile of queries.
struct Queries {
    // Each row's number among the heads of `q`, and its query's bit, which is 0 past the tile's end.
    u32 heads[2], bits[2];

    INLINE Queries(Tile tile, Sizes sizes, u32 first) {
        FOR(r, 2) {
            const u32 row = first + LANE / 4 + 8 * r, owner = min(row / sizes.group, tile.owners - 1);
            heads[r] = ((tile.first + owner) * sizes.kv_heads + blockIdx.y) * sizes.group + row % sizes.group;
            bits[r] = row < tile.owners * sizes.group ? 1u << owner : 0;
        }
    }

    INLINE void write(bf16* out, int r, const float (&sum)[HEAD / 8][4], float factor) const {
        if (bits[r]) FOR(n, HEAD / 8) {
            *(u32*)(out + (u64)heads[r] * HEAD + column(n, 0)) = pack(sum[n][2 * r] * factor, sum[n][2 * r + 1] * factor);
        }
    }
};

// ---- Forward

// An online softmax in base 2. Each of a row's four threads has its own part of the total.
struct Softmax {
    float mixed[HEAD / 8][4] = {}, peak[2] = {LOWEST, LOWEST}, total[2] = {};

    INLINE void rescale(int r, float top) {
        const float shrink = exp2_fast(peak[r] - top);
        FOR(n, HEAD / 8) FOR(i, 2) mixed[n][2 * r + i] *= shrink;
        total[r] *= shrink;
        peak[r] = top;
    }

    // Takes in the 8 N keys of a stage from `first` on.
    template <int N> INLINE void take(const Factor& q, const Queries& own, float scale, const Stage& stage, int first) {
        float scores[N][4], top[2] = {peak[0], peak[1]};
        dots(scores, q, stage.x + first);
        FOR(n, N) FOR(i, 4) {
            const bool sees = stage.bits[first + column(n, i)] & own.bits[i / 2];
            scores[n][i] = sees ? scores[n][i] * (scale * LOG2_E) : 2 * LOWEST;
            top[i / 2] = fmaxf(top[i / 2], scores[n][i]);
        }
        FOR(r, 2) {
            FOR(bit, 2) top[r] = fmaxf(top[r], __shfl_xor_sync(~0u, top[r], 1 << bit));
            rescale(r, top[r]);
        }
        FOR(n, N) FOR(i, 4) total[i / 2] += scores[n][i] = exp2_fast(scores[n][i] - peak[i / 2]);
        mix(mixed, scores, stage.y + first);
    }

    INLINE void write(const Queries& own, bf16* y, float* log_sums) {
        FOR(r, 2) {
            FOR(bit, 2) total[r] += __shfl_xor_sync(~0u, total[r], 1 << bit);
            own.write(y, r, mixed, 1 / total[r]);
            if (own.bits[r] && LANE % 4 == 0) log_sums[own.heads[r]] = (peak[r] + log2f(total[r])) / LOG2_E;
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
attend(const u32* sight, const bf16* q, const bf16* k, const bf16* v, bf16* y, float* log_sums, Sizes sizes) {
    const Tile tile = ((const Tile*)sight)[blockIdx.x / sizes.blocks];
    const Queries own(tile, sizes, blockIdx.x % sizes.blocks * ROWS + 16 * WARP);
    const Factor factor(q, own.heads);
    Softmax softmax;
    stream<2>(sight, tile, sizes.kv_heads, 1, k, v, nullptr, nullptr, [&](const Stage& stage) {
        softmax.take<8>(factor, own, sizes.scale, stage, 0);
    });
    softmax.write(own, y, log_sums);
}

// For tiles of one query, as in decoding. Each warp takes a quarter of every stage.
extern "C" __global__ void __launch_bounds__(THREADS)
attend_alone(const u32* sight, const bf16* q, const bf16* k, const bf16* v, bf16* y, float* log_sums, Sizes sizes) {
    const Tile tile = ((const Tile*)sight)[blockIdx.x];
    const Queries own(tile, sizes, 0);
    const Factor factor(q, own.heads);
    Softmax softmax;
    stream<HEAD == 64 ? 4 : 2>(sight, tile, sizes.kv_heads, 1, k, v, nullptr, nullptr, [&](const Stage& stage) {
        softmax.take<2>(factor, own, sizes.scale, stage, 16 * WARP);
    });

    // The other warps hand theirs to the first, in the memory of the stages.
    Softmax* handed = (Softmax*)stages;
    __syncthreads();
    if (WARP > 0) handed[threadIdx.x - 32] = softmax;
    __syncthreads();
    if (WARP > 0) return;
    for (int warp = 0; warp < 3; warp++) FOR(r, 2) {
        const Softmax& other = handed[32 * warp + LANE];
        softmax.rescale(r, fmaxf(softmax.peak[r], other.peak[r]));
        const float weight = exp2_fast(other.peak[r] - softmax.peak[r]);
        softmax.total[r] += weight * other.total[r];
        FOR(n, HEAD / 8) FOR(i, 2) softmax.mixed[n][2 * r + i] += weight * other.mixed[n][2 * r + i];
    }
    softmax.write(own, y, log_sums);
}

// ---- Backward
//
// With p a pair's weight and ds = p (dy . v - pull), the gradients are dq = scale sum(ds k),
// dk = scale sum(ds q) and dv = sum(p dy).

INLINE float weight(bool sees, float dot, float scale, float log_sum) {
    return sees ? exp2_fast((dot * scale - log_sum) * LOG2_E) : 0;
}

extern "C" __global__ void __launch_bounds__(THREADS)
query_gradients(const u32* sight, const bf16* q, const bf16* dy, const bf16* k, const bf16* v,
                const float* log_sums, const float* pulls, bf16* dq, Sizes sizes) {
    const Tile tile = ((const Tile*)sight)[blockIdx.x / sizes.blocks];
    const Queries own(tile, sizes, blockIdx.x % sizes.blocks * ROWS + 16 * WARP);
    const Factor queries(q, own.heads), slopes(dy, own.heads);
    float sum[HEAD / 8][4] = {}, log_sum[2], pull[2];
    FOR(r, 2) log_sum[r] = log_sums[own.heads[r]], pull[r] = pulls[own.heads[r]];
    stream<2>(sight, tile, sizes.kv_heads, 1, k, v, nullptr, nullptr, [&](const Stage& stage) {
        FOR(half, 2) {
            float scores[4][4], ds[4][4];
            dots(scores, queries, stage.x + 32 * half);
            dots(ds, slopes, stage.y + 32 * half);
            FOR(n, 4) FOR(i, 4) {
                const bool sees = stage.bits[32 * half + column(n, i)] & own.bits[i / 2];
                ds[n][i] = weight(sees, scores[n][i], sizes.scale, log_sum[i / 2]) * (ds[n][i] - pull[i / 2]);
            }
            mix(sum, ds, stage.x + 32 * half);
        }
    });
    FOR(r, 2) own.write(dq, r, sum, sizes.scale);
}

// A warp takes half of the tile's keys and half of every stage, so each key gets two parts.
extern "C" __global__ void __launch_bounds__(THREADS)
key_gradients(const u32* sight, const bf16* q, const bf16* dy, const bf16* k, const bf16* v,
              const float* log_sums, const float* pulls, float* dk, float* dv, Sizes sizes) {
    const Tile tile = ((const Tile*)sight)[blockIdx.x];
    const u32 part = WARP / 2;
    u32 owners[2], heads[2];
    FOR(r, 2) {
        owners[r] = WARP % 2 * 16 + LANE / 4 + 8 * r;
        heads[r] = (tile.first + min(owners[r], tile.owners - 1)) * sizes.kv_heads + blockIdx.y;
    }
    const Factor keys(k, heads), values(v, heads);
    float of_keys[HEAD / 8][4] = {}, of_values[HEAD / 8][4] = {};
    stream<2>(sight, tile, sizes.kv_heads, sizes.group, q, dy, log_sums, pulls, [&](const Stage& stage) {
        // Heads of 128 leave registers for 16 rows at a time.
        constexpr int N = 256 / HEAD;
        FOR(turn, 4 / N) {
            const int first = 32 * part + 8 * N * turn;
            float p[N][4], ds[N][4];
            dots(p, keys, stage.x + first);
            dots(ds, values, stage.y + first);
            FOR(n, N) FOR(i, 4) {
                const int row = first + column(n, i);
                p[n][i] = weight(stage.bits[row] >> owners[i / 2] & 1, p[n][i], sizes.scale, stage.log_sum[row]);
                ds[n][i] = p[n][i] * (ds[n][i] - stage.pull[row]);
            }
            mix(of_values, p, stage.y + first);
            mix(of_keys, ds, stage.x + first);
        }
    });
    FOR(r, 2) FOR(n, HEAD / 8) {
        const u64 row = ((u64)blockIdx.x * OWNERS + owners[r]) * 2 + part;
        const u64 place = (row * sizes.kv_heads + blockIdx.y) * HEAD + column(n, 0);
        *(float2*)(dk + place) = make_float2(of_keys[n][2 * r] * sizes.scale, of_keys[n][2 * r + 1] * sizes.scale);
        *(float2*)(dv + place) = make_float2(of_values[n][2 * r], of_values[n][2 * r + 1]);
    }
}
