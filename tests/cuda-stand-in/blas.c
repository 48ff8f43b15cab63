// A plain `cublasLtMatmul`, which holds its arguments to the rules in NVIDIA's documentation.
#include <stdio.h>
#include <stdlib.h>

#include "machine.h"

enum { R_32F = 0, R_16BF = 14, COMPUTE_32F = 68, EPILOGUE_BIAS = 4, INVALID_VALUE = 7, FAILED = 13, NOT_SUPPORTED = 15 };

// In column order, which is the default.
typedef struct { int type; u64 rows, columns; s64 stride; } Layout;
typedef struct { int transposed[2]; u32 epilogue; void* bias; } Operation;
typedef struct { Operation how; Layout layouts[4]; void* at[4]; f32 alpha, beta; } Product;

#define REQUIRE(condition, status) \
    if (!(condition)) return fprintf(stderr, "stand-in: cuBLASLt needs %s\n", #condition), status

int cublasLtCreate(void** handle) { return *handle = malloc(1), 0; }
int cublasLtMatmulPreferenceCreate(void** preference) { return *preference = malloc(1), 0; }
int cublasLtMatmulDescDestroy(void* operation) { return free(operation), 0; }
int cublasLtMatrixLayoutDestroy(void* layout) { return free(layout), 0; }

int cublasLtMatmulPreferenceSetAttribute(void* preference, int attribute, void* value, size_t size) {
    REQUIRE((attribute == 1 && size == 8) || (attribute == 3 && size == 4), INVALID_VALUE);
    return 0;
}

int cublasLtMatmulDescCreate(Operation** operation, int compute, int scale) {
    REQUIRE(compute == COMPUTE_32F && scale == R_32F, NOT_SUPPORTED);
    return *operation = calloc(1, sizeof **operation), 0;
}

int cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, void* value, size_t size) {
    void* places[] = {[3] = &operation->transposed[0], &operation->transposed[1], [7] = &operation->epilogue, &operation->bias};
    REQUIRE(attribute >= 0 && attribute <= 8 && places[attribute] && size == (attribute == 8 ? 8 : 4), INVALID_VALUE);
    return memcpy(places[attribute], value, size), 0;
}

int cublasLtMatrixLayoutCreate(Layout** layout, int type, u64 rows, u64 columns, s64 stride) {
    REQUIRE((type == R_32F || type == R_16BF) && rows && columns && stride >= rows, INVALID_VALUE);
    return **(*layout = malloc(sizeof **layout), layout) = (Layout){type, rows, columns, stride}, 0;
}

static u64 side(const Layout* x, int columns) { return columns ? x->columns : x->rows; }

static int check(Operation* how, Layout* a, Layout* b, Layout* c, Layout* d) {
    const int* t = how->transposed;
    REQUIRE(side(a, t[0]) == d->rows && side(b, !t[1]) == d->columns && side(a, !t[0]) == side(b, t[1]), INVALID_VALUE);
    REQUIRE(c->rows == d->rows && c->columns == d->columns, INVALID_VALUE);
    REQUIRE(a->type == b->type && c->type == d->type && (d->type == a->type || d->type == R_32F), NOT_SUPPORTED);
    REQUIRE(how->epilogue <= 1 || (how->epilogue == EPILOGUE_BIAS && how->bias), INVALID_VALUE);
    return 0;
}

int cublasLtMatmulAlgoGetHeuristic(void* handle, Operation* how, Layout* a, Layout* b, Layout* c, Layout* d,
                                   void* preference, int wanted, void* results, int* found) {
    REQUIRE(handle && preference && wanted > 0, INVALID_VALUE);
    return memset(results, 0, 96), *found = 1, check(how, a, b, c, d);
}

static f32 entry(const void* x, int type, u64 at) { return type == R_32F ? ((f32*)x)[at] : from_bf16(((u16*)x)[at]); }

// The rows of a matrix, or else its columns, each in f32 and in one piece.
static f32* lines(const void* at, const Layout* x, int columns) {
    const u64 count = side(x, columns), length = side(x, !columns);
    f32* all = malloc(4 * count * length);
    for (u64 i = 0; i < count; i++)
        for (u64 k = 0; k < length; k++) all[i * length + k] = entry(at, x->type, columns ? k + i * x->stride : i + k * x->stride);
    return all;
}

static int multiply(void* data) {
    const Product* p = data;
    const Layout *a = &p->layouts[0], *b = &p->layouts[1], *c = &p->layouts[2], *d = &p->layouts[3];
    for (int i = 0; i < 4; i++) {
        const Layout* x = &p->layouts[i];
        REQUIRE(is_allocated((u64)p->at[i], (x->stride * (x->columns - 1) + x->rows) * (x->type == R_32F ? 4 : 2)), 700);
    }
    const int planted = a->rows == a->columns && stand_in_plants("transposed");
    f32 *left = lines(p->at[0], a, p->how.transposed[0] ^ planted), *right = lines(p->at[1], b, !p->how.transposed[1]);
    const u64 depth = side(b, p->how.transposed[1]);
    for (u64 j = 0; j < d->columns; j++)
        for (u64 i = 0; i < d->rows; i++) {
            f32 sum = 0;
#pragma omp simd reduction(+ : sum)
            for (u64 k = 0; k < depth; k++) sum += left[i * depth + k] * right[j * depth + k];
            sum = p->alpha * sum + (p->beta ? p->beta * entry(p->at[2], c->type, i + j * c->stride) : 0);
            if (p->how.epilogue == EPILOGUE_BIAS) sum += entry(p->how.bias, d->type, i);
            if (d->type == R_32F) ((f32*)p->at[3])[i + j * d->stride] = sum;
            else ((u16*)p->at[3])[i + j * d->stride] = to_bf16(sum);
        }
    return free(left), free(right), 0;
}

int cublasLtMatmul(void* handle, Operation* how, f32* alpha, void* at_a, Layout* a, void* at_b, Layout* b, f32* beta,
                   void* at_c, Layout* c, void* at_d, Layout* d, void* algorithm, u64 workspace, size_t room, void* stream) {
    // Unless a preference says otherwise, the heuristic takes every matrix to be aligned so.
    REQUIRE(((u64)at_a | (u64)at_b | (u64)at_c | (u64)at_d | workspace) % 256 == 0, INVALID_VALUE);
    REQUIRE(at_d != at_a && at_d != at_b && (!room || is_allocated(workspace, room)), INVALID_VALUE);
    const Product product = {*how, {*a, *b, *c, *d}, {at_a, at_b, at_c, at_d}, *alpha, *beta};
    return check(how, a, b, c, d) ?: stand_in_enqueue(stream, "cublasLtMatmul", multiply, &product, sizeof product) ? FAILED : 0;
}
