// Runs CUDA kernels on the CPU. The lanes of a warp take turns, and change at every shuffle.
#include <cmath>
#include <cstring>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline

static struct { unsigned x, y; } threadIdx, blockIdx, blockDim;
static ucontext_t lanes[33];
static char stacks[32][1 << 16];
static double posted[2][32];
static unsigned shuffles[32];

template <class Number> Number __shfl_xor_sync(unsigned, Number x, int step) {
    unsigned lane = threadIdx.x, turn = shuffles[lane]++ & 1;
    posted[turn][lane] = x;
    swapcontext(&lanes[lane], &lanes[(lane + 1) % 32]);
    threadIdx.x = lane;
    return posted[turn][lane ^ step];
}

template <class To, class From> To bits(From x) {
    To y;
    memcpy(&y, &x, sizeof y);
    return y;
}
#define __float_as_uint bits<unsigned, float>
#define __longlong_as_double bits<double, long long>
static void atomicMax(unsigned long long *place, unsigned long long x) {
    if (x > *place) *place = x;
}

#include "kernels.h"

// Every argument of a kernel is a pointer or a 64-bit integer, and extra ones do no harm.
typedef long long W;
static void (*kernel)(W, W, W, W, W, W, W, W, W, W, W, W);
static W *w;

static void lane(int number) {
    threadIdx.x = number;
    kernel(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]);
}

extern "C" void launch(decltype(kernel) function, int across, int down, int warps, W *words) {
    kernel = function, w = words, blockDim = {32, (unsigned)warps};
    for (int warp = 0; warp < across * down * warps; warp++) {
        blockIdx = {(unsigned)(warp / warps % across), (unsigned)(warp / warps / across)};
        threadIdx.y = warp % warps;
        for (int number = 0; number < 32; number++) {
            getcontext(&lanes[number]);
            lanes[number].uc_stack = {stacks[number], 0, sizeof stacks[number]};
            lanes[number].uc_link = &lanes[number + 1];
            shuffles[number] = 0;
            makecontext(&lanes[number], (void (*)())lane, 1, number);
        }
        swapcontext(&lanes[32], &lanes[0]);
    }
}
