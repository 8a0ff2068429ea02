// Prints the side that one function is on: for the host, a kernel, a pointer's target and Thrust.
#include <thrust/device_vector.h>
#include <thrust/transform.h>

#define BOTH __host__ __device__

struct Side {
    BOTH int operator()(int = 0) const {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 200
        return 1;
#else
        return 2;
#endif
    }
};

__device__ int side() { return Side()(); }
__device__ int (*pointer)() = side;
static __managed__ int direct, indirect;

__global__ void tell() {
#ifdef __CUDA_ARCH__
    direct = side(), indirect = pointer();
#endif
}

int main() {
    tell<<<1, 1>>>();
    thrust::device_vector<int> x(1);
    thrust::transform(x.begin(), x.end(), x.begin(), Side());
    printf("%d %d %d %d", Side()(), direct, indirect, int(x[0]));
}
