// Objects that each thread keeps for itself, so that none needs a lock.
#pragma once

#include <map>
#include <utility>

namespace tensorf::inline linked::detail {

/// The calling thread's own T for a key, such as a GPU's number; freed when the thread ends.
/// A static object's destructor runs later still, and gets a new T rather than a freed one.
template <class T>
T& perThread(int key) {
    thread_local std::map<int, T>* objects = nullptr;
    thread_local bool ended = false;
    struct AtEnd {
        ~AtEnd() { delete std::exchange(objects, nullptr), ended = true; }
    };
    if (objects == nullptr) {
        objects = new std::map<int, T>;
        if (!ended) thread_local const AtEnd atEnd;
    }
    return (*objects)[key];
}

}  // namespace tensorf::inline linked::detail
