// malloc and new in a kernel. Under tensorf-nvcc its checked form calls f.checked in place of f
// (twins.sh), and so comes here, where the checks are told that this memory is not the host's.
#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

std::size_t withGap(std::size_t bytes) { return 2 * bytes + 16; }

void noteUnchecked() {
    if (running != nullptr && checks == nullptr) heap().lost = true;
}

}  // namespace

Heap& heap() {
    static Heap& only = *new Heap;
    return only;
}

Region Heap::near(Address address) const {
    auto found = sizes.upper_bound(address);
    if (found == sizes.begin()) return {};
    const auto [begin, bytes] = *--found;
    if (address - begin >= withGap(bytes)) return {};
    return {begin, begin + bytes, false, "a kernel's allocation"};
}

void* mallocInKernel(std::size_t bytes) {
    failTrial();
    if (bytes > kDeviceBytes) return nullptr;
    noteUnchecked();
    void* const memory = std::malloc(withGap(bytes));
    if (memory != nullptr && checks != nullptr)
        heap().sizes[Address(memory)] = bytes, heap().used = true;
    return memory;
}

void freeInKernel(void* memory) {
    failTrial();
    if (memory != nullptr && checks != nullptr) {
        checks->forgetRegion(Address(memory));
        if (heap().sizes.erase(Address(memory)) == 0 && !heap().lost)
            fault("out of bounds",
                  "it frees memory that no kernel has allocated, or that is free already");
    }
    std::free(memory);
}

// The optimised form, which the host runs too, comes here for malloc, new and new[].
void* plainMalloc(std::size_t bytes) asm("__wrap_malloc");
void* plainNew(std::size_t bytes) asm("__wrap__Znwm");
void* plainNewArray(std::size_t bytes) asm("__wrap__Znam");
void* plainMalloc(std::size_t bytes) { return noteUnchecked(), std::malloc(bytes); }
void* plainNew(std::size_t bytes) { return noteUnchecked(), operator new(bytes); }
void* plainNewArray(std::size_t bytes) { return noteUnchecked(), operator new[](bytes); }

// new, new[], and delete and delete[] with and without a size.
[[gnu::alias("malloc.checked")]] void* checkedNew(std::size_t) asm("_Znwm.checked");
[[gnu::alias("malloc.checked")]] void* checkedNewArray(std::size_t) asm("_Znam.checked");
[[gnu::alias("free.checked")]] void checkedDelete(void*) asm("_ZdlPv.checked");
[[gnu::alias("free.checked")]] void checkedSizedDelete(void*) asm("_ZdlPvm.checked");
[[gnu::alias("free.checked")]] void checkedDeleteArray(void*) asm("_ZdaPv.checked");
[[gnu::alias("free.checked")]] void checkedSizedDeleteArray(void*) asm("_ZdaPvm.checked");

}  // namespace tensorf::inline linked::detail::emulator
