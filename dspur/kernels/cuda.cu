// The scan's kernels for a GPU. A warp works on one column, whose samples lie side by side.
// STORED is the type of the design's values, and SHIFTS the size of a family.

#define WARP 32
#define ALL 0xffffffffu
#define HELD (SHIFTS > WARP ? SHIFTS / WARP : 1)  // lane l holds buckets l, l + 32, ...

typedef long long Count;

struct Calls {  // four genotypes in PLINK's 2-bit code
    unsigned char octet;
};

__device__ inline double value(const Calls *column, int row) {
    int code = column[row >> 2].octet >> 2 * (row & 3) & 3;
    return code == 1 ? __longlong_as_double(0x7ff8000000000000LL) : code == 0 ? 2 : 3 - code;
}

template <class Number> __device__ inline double value(const Number *column, int row) {
    return column[row];
}

__device__ inline double warp_sum(double x) {
    for (int step = 1; step < WARP; step *= 2) x += __shfl_xor_sync(ALL, x, step);
    return x;
}

// The Walsh-Hadamard transform of the first `width` values that a warp holds.
__device__ __forceinline__ void hadamard(float (&x)[HELD], int width) {
#pragma unroll
    for (int step = 1; step < WARP; step *= 2) {
        if (step >= width) break;
        float sign = threadIdx.x & step ? -1 : 1;
#pragma unroll
        for (int r = 0; r < HELD; r++) x[r] = sign * x[r] + __shfl_xor_sync(ALL, x[r], step);
    }
#pragma unroll
    for (int step = 1; step < HELD; step *= 2) {
        if (step * WARP >= width) break;
#pragma unroll
        for (int r = 0; r < HELD; r++) {
            if (r & step) continue;
            float a = x[r], b = x[r | step];
            x[r] = a + b;
            x[r | step] = a - b;
        }
    }
}

// Impute and centre each column within its groups. `sums` gets, for each, the total of its values,
// their count, and its sum of squares round its mean.
extern "C" __global__ void centre(const STORED *stored, Count stride, Count count, const int *rows,
                                  const int *groups, Count group_count, float *columns,
                                  double *sums) {
    Count j = (Count)blockIdx.x * blockDim.y + threadIdx.y;
    if (j >= count) return;
    const STORED *column = stored + j * stride;
    int lane = threadIdx.x, n = groups[group_count];
    float *out = columns + j * n;
    // Less its first value, a constant column is exactly zero.
    double origin = value(column, rows[0]), total = 0, present = 0, squares = 0;
    for (int i = 1; i < n && origin != origin; i++) origin = value(column, rows[i]);
    for (int i = lane; i < n; i += WARP) {
        double x = value(column, rows[i]);
        if (x == x) total += x - origin, present += 1;
    }
    total = warp_sum(total), present = warp_sum(present);
    double mean = total / present;
    for (Count g = 0; g < group_count; g++) {
        double level = 0;
        for (int i = groups[g] + lane; i < groups[g + 1]; i += WARP) {
            double x = value(column, rows[i]);
            x = x == x ? x - origin - mean : 0;
            out[i] = x, level += x, squares += x * x;
        }
        if (group_count == 1) break;
        level = warp_sum(level) / (groups[g + 1] - groups[g]);
        for (int i = groups[g] + lane; i < groups[g + 1]; i += WARP) out[i] -= level;
    }
    squares = warp_sum(squares);
    if (lane == 0) {
        sums[j] = present ? total + present * origin : 0;
        sums[count + j] = present;
        sums[2 * count + j] = squares;
    }
}

// A scale of zero clears its column, whatever that holds.
extern "C" __global__ void rescale(float *columns, Count n, Count count, const float *scales) {
    Count j = (Count)blockIdx.x * blockDim.y + threadIdx.y;
    if (j >= count) return;
    float scale = scales[j], *column = columns + j * n;
    for (Count i = threadIdx.x; i < n; i += WARP) column[i] = scale ? scale * column[i] : 0;
}

// The transform of each block of samples, in place.
extern "C" __global__ void transform(float *columns, Count n, Count count, const int *widths) {
    Count j = (Count)blockIdx.x * blockDim.y + threadIdx.y;
    if (j >= count) return;
    for (float *block = columns + j * n; block < columns + (j + 1) * n; block += *widths++) {
        float x[HELD];
        int lane = threadIdx.x, width = *widths;
#pragma unroll
        for (int r = 0; r < HELD; r++) x[r] = r * WARP + lane < width ? block[r * WARP + lane] : 0;
        hadamard(x, width);
#pragma unroll
        for (int r = 0; r < HELD; r++)
            if (r * WARP + lane < width) block[r * WARP + lane] = x[r];
    }
}

// A warp scores one family against a stretch of columns. `slots` (depth x buckets) names the samples
// of each bucket, and `weights` has such a table for each family. With `fused`, each replicate's best
// candidate goes to `best`; without, all go to `scores` (columns x replicates).
extern "C" __global__ void score(const float *columns, Count n, Count count, Count first,
                                 Count stretch, const int *slots, Count depth, const float *weights,
                                 Count families, Count fused, unsigned long long *best,
                                 float *scores) {
    Count family = (Count)blockIdx.y * blockDim.y + threadIdx.y, start = blockIdx.x * stretch;
    if (family >= families) return;
    int lane = threadIdx.x, where[HELD] = {};
    float largest[HELD] = {};
    weights += family * depth * HELD * WARP;
    for (Count j = start; j < start + stretch && j < count; j++) {
        float x[HELD] = {};
        for (Count at = lane; at < depth * HELD * WARP; at += HELD * WARP) {
#pragma unroll
            for (int r = 0; r < HELD; r++)
                x[r] += weights[at + r * WARP] * columns[j * n + slots[at + r * WARP]];
        }
        hadamard(x, SHIFTS);
#pragma unroll
        for (int r = 0; r < HELD; r++) {
            if (!fused && lane < SHIFTS)
                scores[(j * families + family) * SHIFTS + r * WARP + lane] = x[r];
            if (fabsf(x[r]) > largest[r]) largest[r] = fabsf(x[r]), where[r] = j;
        }
    }
    if (!fused || lane >= SHIFTS) return;
#pragma unroll
    for (int r = 0; r < HELD; r++) {
        unsigned long long *place = best + family * SHIFTS + r * WARP + lane;
        unsigned long long key = (unsigned long long)__float_as_uint(largest[r]) << 32;
        key |= ALL - (first + where[r]);
        if (largest[r] > 0 && key > *place) atomicMax(place, key);
    }
}
