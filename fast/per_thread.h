// Objects that each thread keeps for itself, so that none needs a lock.
#pragma once

#include <cxxabi.h>

#include <map>
#include <utility>

namespace tensorf::inline linked::detail {

/// The calling thread's own T for a key, such as a GPU's number; freed when the thread ends.
/// A plain thread_local would be used after its end by a destructor that runs later still, such as
/// a static object's. Here that destructor gets a new T.
template <class T>
T& perThread(int key) {
    thread_local std::map<int, T>* objects = nullptr;
    if (objects == nullptr) {
        static char inThisLibrary;  // which must then stay loaded
        objects = new std::map<int, T>;
        abi::__cxa_thread_atexit([](void*) { delete std::exchange(objects, nullptr); }, nullptr,
                                 &inThisLibrary);
    }
    return (*objects)[key];
}

}  // namespace tensorf::inline linked::detail
