#include "io/dlpack.h"

#include "library/engine.h"
#include "tests/reference.h"
#include "tests/support.h"

using namespace reference;

namespace {

/// Another library's (2, 2) tensor, which starts one float into its memory.
struct Foreign {
    float values[5] = {0, 1, 2, 3, 4};
    std::int64_t shape[2] = {2, 2};
    int deletions = 0;
    DLManagedTensor managed{
        {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, sizeof(float)},
        this,
        [](DLManagedTensor* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; }};
    DLManagedTensorVersioned versioned{{1, 3},
                                       this,
                                       [](DLManagedTensorVersioned* self) {
                                           ++static_cast<Foreign*>(self->manager_ctx)->deletions;
                                       },
                                       0,
                                       managed.dl_tensor};
};

constexpr std::uint64_t kReadOnly = 1, kCopied = 2;  // DLPack's flags

}  // namespace

TEST_CASE("a borrowed tensor shares its memory, and is given back once, with its last view") {
    Foreign foreign;
    {
        Tensorf<1> row;
        {
            const Tensorf<2> x = fromDlpack<float, 2>(&foreign.managed);
            CHECK(&x(1, 0) == &foreign.values[3]);
            CHECK_FAILS(x.copyToDevice(), "copyFrom");
            row = x.slice(1);
        }
        CHECK(foreign.deletions == 0);
    }
    CHECK(foreign.deletions == 1);
}

TEST_CASE("a tensor that does not fit is refused, and stays the caller's") {
    Foreign foreign;
    CHECK_FAILS((fromDlpack<int, 2>(&foreign.managed)), "the elements are float32, not int32");
    CHECK_FAILS((fromDlpack<float, 3>(&foreign.managed)),
                "the shape is (2, 2), but the tensor has 3 axes");
    DLTensor& tensor = foreign.managed.dl_tensor;
    const auto borrow = [&] { return fromDlpack<float, 2>(&foreign.managed); };
    tensor.byte_offset = 1;
    CHECK_FAILS(borrow(), "not aligned");
    tensor.device.device_type = kDLMetal;
    CHECK_FAILS(borrow(), "device type 8");
    tensor.dtype.lanes = 4;
    CHECK_FAILS(borrow(), "not plain numbers");
    CHECK(foreign.deletions == 0);
    const float* constant = foreign.values;
    CHECK_FAILS(toDlpack(Tensorf<1>::wrap(constant, {2})), "const memory");
}

TEST_ON_BOTH_SIDES("a lent view is described as it lies, and outlives our own handles") {
    DLManagedTensor* lent = nullptr;
    {
        const Tensor<Bf16, 2> x({3, 5}, place);
        x.fill(2);
        lent = toDlpack(x.range(1, 1, 3).transpose());
        CHECK(lent->dl_tensor.data == x.data() + 1);
    }
    const DLTensor& tensor = lent->dl_tensor;
    CHECK(tensor.device.device_type == (place == Place::Device ? kDLCUDA : kDLCPU));
    CHECK(tensor.dtype.code == kDLBfloat);
    CHECK(tensor.dtype.bits == 16);
    CHECK(std::vector(tensor.shape, tensor.shape + tensor.ndim) == std::vector<Index>{2, 3});
    CHECK(std::vector(tensor.strides, tensor.strides + 2) == std::vector<Index>{1, 5});
    CHECK(summary(fromDlpack<Bf16, 2>(lent)).mean == 2);
}

TEST_CASE("a tensor of DLPack 1.x can be written, unless it is marked read-only") {
    Foreign foreign;
    foreign.versioned.flags = kCopied;
    fromDlpack<float, 2>(&foreign.versioned).fill(7);
    CHECK(foreign.values[4] == 7);
    CHECK(foreign.deletions == 1);

    foreign.versioned.flags = kCopied | kReadOnly;
    const Tensorf<2> x = fromDlpack<float, 2>(&foreign.versioned);
    CHECK(x(1, 1) == 7);
    CHECK_FAILS(x.fill(0), "cannot be written");
    CHECK_FAILS(relu(x, x), "cannot be written");
    CHECK_FAILS(toDlpack(x), "toDlpackVersioned");
    DLManagedTensorVersioned* lent = toDlpackVersioned(x.transpose());
    CHECK(lent->flags == kReadOnly);
    lent->deleter(lent);
}

TEST_CASE("a tensor of DLPack 2 is refused, and stays the caller's") {
    Foreign foreign;
    foreign.versioned.version = {2, 0};
    CHECK_FAILS((fromDlpack<float, 2>(&foreign.versioned)), "DLPack 2.0");
    CHECK(foreign.deletions == 0);
}

TEST_ON_BOTH_SIDES("a tensor is lent as a writable one of DLPack 1.0") {
    const Tensorf<2> x({2, 3}, place);
    DLManagedTensorVersioned* lent = toDlpackVersioned(x.transpose());
    CHECK(lent->version.major == 1);
    CHECK(lent->version.minor == 0);
    CHECK(lent->flags == 0);
    CHECK(lent->dl_tensor.strides[1] == 3);
    fromDlpack<float, 2>(lent).fill(5);
    CHECK(summary(x).mean == 5);
    CHECK(strided(x).storage->lent == 0);
}

// These hold for DLPack's own header too: tests/portability.sh compiles this file with one of 1.x.
static_assert(offsetof(DLManagedTensorVersioned, version.minor) == 4 &&
              offsetof(DLManagedTensorVersioned, manager_ctx) == 8 &&
              offsetof(DLManagedTensorVersioned, deleter) == 16 &&
              offsetof(DLManagedTensorVersioned, flags) == 24 &&
              offsetof(DLManagedTensorVersioned, dl_tensor) == 32 &&
              sizeof(DLManagedTensorVersioned) == 80 && DLPACK_FLAG_BITMASK_READ_ONLY == kReadOnly);

TEST_CASE("a tensor cannot change side while it is lent") {
    const Tensorf<1> x(3);
    DLManagedTensor* lent = toDlpack(x);
    CHECK_FAILS(x.copyToDevice(), "another library holds this tensor");
    lent->deleter(lent);
    CHECK_NOTHROW(x.copyToDevice());
}

TEST_CASE("a tensor on another GPU than the current one is refused [GPU]") {
    if (!needGpu()) return;
    const Tensorf<2> x({2, 2}, Place::Device);
    DLManagedTensor* lent = toDlpack(x);
    lent->dl_tensor.device.device_id = 99;
    CHECK_FAILS(matmul(fromDlpack<float, 2>(lent), x, x.clone()), "a (2, 2) is on GPU 99");
}
