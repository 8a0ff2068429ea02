// Thrust and cuRAND. With an argument, it makes a mistake.
#include <curand.h>
#include <curand_kernel.h>
#include <thrust/adjacent_difference.h>
#include <thrust/binary_search.h>
#include <thrust/count.h>
#include <thrust/device_free.h>
#include <thrust/device_malloc.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/extrema.h>
#include <thrust/gather.h>
#include <thrust/host_vector.h>
#include <thrust/inner_product.h>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/zip_iterator.h>
#include <thrust/logical.h>
#include <thrust/partition.h>
#include <thrust/random.h>
#include <thrust/random/normal_distribution.h>
#include <thrust/remove.h>
#include <thrust/reverse.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/system_error.h>
#include <thrust/transform_reduce.h>
#include <thrust/unique.h>
#include <cub/cub.cuh>
#include <cub/util_allocator.cuh>

#include <cstring>
#include <vector>

#include "expect.cuh"

using Ints = thrust::device_vector<int>;
using namespace thrust::placeholders;

bool holds(const thrust::host_vector<int>& found, std::vector<int> expected) {
    return std::equal(found.begin(), found.end(), expected.begin(), expected.end());
}

struct AddInto {
    template <class Tuple>
    __host__ __device__ void operator()(Tuple t) {
        thrust::get<1>(t) += thrust::get<0>(t);
    }
};

struct Square {
    __host__ __device__ int operator()(int x) const { return x * x; }
};

__global__ void twice(int* x) { x[threadIdx.x] *= 2; }

void elements() {
    Ints x(4), y(4, 10);
    thrust::sequence(x.begin(), x.end(), 1);
    x[0] += x[3];
    x.push_back(7);
    EXPECT(holds(x, {5, 2, 3, 4, 7}) && x.back() == 7);
    thrust::transform(y.begin(), y.end(), x.begin(), y.begin(), _1 - 2 * _2);
    twice<<<1, 4>>>(thrust::raw_pointer_cast(thrust::device_pointer_cast(&y[0])));
    EXPECT(holds(y, {0, 12, 8, 4}));
    const auto both = thrust::make_zip_iterator(thrust::make_tuple(x.begin(), y.begin()));
    thrust::for_each(both, both + 4, AddInto());
    EXPECT(holds(y, {5, 14, 11, 8}));

    int* fresh = nullptr;  // the kernel reads what only Thrust has written
    cudaMalloc(&fresh, 4 * sizeof(int));
    const Ints places{2, 0, 3, 1};
    thrust::scatter(thrust::device, y.begin(), y.end(), places.begin(), fresh);
    twice<<<1, 4>>>(fresh);
    thrust::gather(places.begin(), places.end(), thrust::device_pointer_cast(fresh), x.rbegin());
    EXPECT(holds(x, {5, 16, 22, 28, 10}));
}

void reductions() {
    Ints x{3, -1, 4, 1, 5}, y(5);
    const thrust::counting_iterator<int> zero(0);
    const auto squares = thrust::make_transform_iterator(x.begin(), Square());
    EXPECT(thrust::reduce(x.begin(), x.end()) == 12 && thrust::reduce(squares, squares + 5) == 52);
    EXPECT(thrust::transform_reduce(zero, zero + 4, Square(), 1, thrust::plus<int>()) == 15);
    EXPECT(thrust::reduce(x.begin(), x.end(), 0, thrust::minimum<int>()) == -1);
    EXPECT(thrust::inner_product(x.begin(), x.end(), zero, 0) == 30);
    EXPECT(thrust::count_if(x.begin(), x.end(), _1 > 1) == 3 &&
           !thrust::all_of(x.begin(), x.end(), _1 > 0));
    EXPECT(*thrust::max_element(x.begin(), x.end()) == 5);
    const auto tenth = thrust::make_constant_iterator(0.1f);  // in a row, the sum would be 100,958
    EXPECT(fabsf(thrust::reduce(tenth, tenth + 1000000) - 100000) < 10);
    thrust::inclusive_scan(x.begin(), x.end(), y.begin());
    EXPECT(holds(y, {3, 2, 6, 7, 12}));
    thrust::adjacent_difference(y.begin(), y.end(), y.begin());
    EXPECT(x == y);
    thrust::exclusive_scan(x.begin(), x.end(), x.begin(), 10);
    EXPECT(holds(x, {10, 13, 12, 16, 17}));
}

void ordering() {
    Ints keys{2, 1, 2, 0, 1}, values{1, 2, 3, 4, 5}, out(3);
    thrust::stable_sort_by_key(keys.begin(), keys.end(), values.begin());
    EXPECT(holds(keys, {0, 1, 1, 2, 2}) && holds(values, {4, 2, 5, 1, 3}));
    const auto ends = thrust::reduce_by_key(keys.begin(), keys.end(), values.begin(),
                                            thrust::make_discard_iterator(), out.begin());
    EXPECT(ends.second == out.end() && holds(out, {4, 7, 4}));
    const auto zero = thrust::make_counting_iterator(0);
    thrust::upper_bound(keys.begin(), keys.end(), zero, zero + 3, out.begin());
    EXPECT(holds(out, {1, 3, 5}));
    keys.erase(thrust::unique(keys.begin(), keys.end()), keys.end());
    thrust::reverse(keys.begin(), keys.end());
    values.resize(thrust::remove_if(values.begin(), values.end(), _1 % 2 == 0) - values.begin());
    EXPECT(holds(keys, {2, 1, 0}) && holds(values, {5, 1, 3}));
}

__global__ void draw(unsigned* out) {
    curandState state;
    curand_init(1234, threadIdx.x == 1 ? 993 : threadIdx.x % 3 * 500, 5, &state);
    out[threadIdx.x] = curand(&state);
}

void randomNumbers() {
    thrust::default_random_engine engine;
    engine.discard(9999);
    EXPECT(engine() == 399268537);             // as the C++ standard says
    thrust::device_vector<unsigned> drawn(4);  // of the sequences 0, 993, 1000 and 0 again
    draw<<<1, 4>>>(drawn.data().get());
    EXPECT(drawn[0] == 2501467243U && drawn[2] == 1965726562U);  // from NVIDIA's curand_kernel.h
    EXPECT(drawn[3] == 2501467243U);

    thrust::device_vector<float> x(10000);
    curandGenerator_t generator;
    EXPECT(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT) == CURAND_STATUS_SUCCESS);
    EXPECT(curandGenerateNormal(generator, x.data().get(), x.size(), 3, 2) ==
           CURAND_STATUS_SUCCESS);
    EXPECT(fabsf(thrust::reduce(x.begin(), x.end()) / 10000 - 3) < 0.1f);
    EXPECT(fabsf(thrust::inner_product(x.begin(), x.end(), x.begin(), 0.f) / 10000 - 13) < 0.6f);
    EXPECT(curandGenerateLogNormal(generator, x.data().get(), x.size(), 1, 0.5f) == 0);
    EXPECT(fabsf(thrust::reduce(x.begin(), x.end()) / 10000 - expf(1 + 0.25f / 2)) < 0.1f);
}

/// The expected values are from NVIDIA's curand_kernel.h.
__global__ void philox() {
    curandStatePhilox4_32_10_t state;
    curand_init(0x123456789abc, 0x500000007, 0x400000006, &state);
    const unsigned first[] = {1740613152, 2501354888, 2053695533};
    for (const unsigned expected : first) EXPECT_IN_KERNEL(curand(&state) == expected);
    EXPECT_IN_KERNEL(curand4(&state).w == 1011360086);
    EXPECT_IN_KERNEL(curand_uniform4(&state).x == 0x1.8cec3ap-4f &&
                     curand_uniform(&state) == 0x1.171f9ep-1f);
    EXPECT_IN_KERNEL(curand_uniform_double(&state) == 0x1.fb2c2f5cp-1);
}

__global__ void reducesInBlock() {
    using Block = cub::BlockReduce<int, 70>;
    using Warp = cub::WarpReduce<int, 2>;
    __shared__ Block::TempStorage storage[3];
    __shared__ Warp::TempStorage ofPairs[35];
    const int t = int(threadIdx.x);
    int two[] = {t, 1};
    const int all = Block(storage[0]).Sum(t), both = Block(storage[1]).Sum(two);
    const int most = Block(storage[2]).Reduce(t, thrust::maximum<int>(), 40);
    EXPECT_IN_KERNEL(t > 0 || (all == 2415 && both == 2485 && most == 39));
    const int pair = Warp(ofPairs[t / 2]).Sum(t);
    EXPECT_IN_KERNEL(t % 2 == 1 || pair == 2 * t + 1);
}

void cubOnDevice() {
    Ints x = {-3, -1, -4}, y(3);
    int *in = x.data().get(), *out = y.data().get();
    size_t bytes = 0, more = 0;
    cub::DeviceReduce::Sum(nullptr, bytes, in, out, 3);
    cub::DeviceScan::InclusiveSum(nullptr, more, in, out, 3);
    EXPECT(bytes > 0 && holds(y, {0, 0, 0}));
    cub::CachingDeviceAllocator allocator;
    void* storage = nullptr;
    CubDebugExit(allocator.DeviceAllocate(&storage, bytes += more));
    cub::DeviceReduce::Sum(storage, bytes, in, out, 3);
    cub::DeviceReduce::Min(storage, bytes, in, out + 1, 3);
    cub::DeviceReduce::Max(storage, bytes, in, out + 2, 3);
    EXPECT(holds(y, {-8, -4, -1}));
    cub::DeviceScan::InclusiveSum(storage, bytes, in, out, 3);
    cub::DeviceScan::ExclusiveSum(storage, bytes, in, in, 3);
    EXPECT(holds(y, {-3, -4, -8}) && holds(x, {0, -3, -4}));
    EXPECT(allocator.DeviceFree(storage) == cudaSuccess);

    thrust::device_vector<int> keys(3), values(3);
    const auto sort = [&] {
        cub::DeviceRadixSort::SortPairs(storage, bytes, out, keys.data().get(), in,
                                        values.data().get(), 3);
    };
    storage = nullptr, sort(), cudaMalloc(&storage, bytes), sort();
    EXPECT(holds(keys, {-8, -4, -3}) && holds(values, {-4, -3, 0}));

    const thrust::device_ptr<int> raw = thrust::device_malloc<int>(3);
    thrust::copy(y.begin(), y.end(), raw);
    EXPECT(thrust::reduce(raw, raw + 3) == -15);
    thrust::device_free(raw);
}

struct CountInto {
    int* calls;
    __device__ int operator()(int x) const { return atomicAdd(calls, 1), x; }
};

void atomicInAFunctor() {
    Ints x(5), calls(1);
    thrust::transform(x.begin(), x.end(), x.begin(), CountInto{calls.data().get()});
    EXPECT(holds(calls, {5}));
}

int main(int count, char** arguments) try {
    if (count > 1) {
        Ints x(4), y(3);
        int onHost[4] = {};
        if (!strcmp(arguments[1], "short")) thrust::inclusive_scan(x.begin(), x.end(), y.begin());
        thrust::scatter(thrust::device, y.begin(), y.end(), x.begin(), onHost);
    }
    elements();
    reductions();
    ordering();
    randomNumbers();
    philox<<<1, 1>>>(), reducesInBlock<<<2, 70>>>(), cubOnDevice();
    atomicInAFunctor();
    return verdict();
} catch (const thrust::system_error&) {
    return puts("thrown"), 1;
}
