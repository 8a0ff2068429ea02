// Reading a file, whole or in pieces, and writing one safely.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

using Bytes = std::vector<std::uint8_t>;

/// Why the last call of the system failed, in words.
std::string lastCause();

/// Throws "PATH: CAUSE" if the file is missing, unreadable, a folder, empty, or larger than the
/// limit, which is a whole number of MiB. With it, even an endless pipe ends.
Bytes readFile(const std::string& path, Index mostBytes = Index{1} << 32);

/// Calls read(), and puts the file's name before any error.
template <class Read>
auto naming(const std::string& name, const Read& read) try {
    return read();
} catch (const Error& error) {
    fail(name, ": ", error.what());
}

/// A copy shares the descriptor, and the last one closes it.
using Descriptor = std::shared_ptr<const int>;
Descriptor owned(int descriptor);

/// Reads exactly so many bytes. Errors name the cause, but not the file.
void readExactly(const Descriptor& file, Index offset, Index bytes, void* to);

/// A file too large to hold in memory, read in pieces from anywhere, by any number of threads.
/// A copy shares the open file. Errors name the cause, but not the file.
class InputFile {
public:
    explicit InputFile(const std::string& path);
    Index size() const { return size_; }

    void read(Index offset, Index bytes, void* to) const {
        readExactly(descriptor_, offset, bytes, to);
    }

    /// So many bytes, or as many as the file still has.
    std::string peek(Index offset, Index bytes) const;

private:
    Descriptor descriptor_;
    Index size_;
};

/// A file that is written under a temporary name, and becomes `path` only once all is on the disk.
/// Until then, and if anything fails, an earlier file of that name is still whole.
class OutputFile {
public:
    explicit OutputFile(const std::string& path);
    OutputFile(const OutputFile&) = delete;
    ~OutputFile();

    void append(std::string_view bytes) { write(bytes, -1); }
    void writeAt(Index offset, std::string_view bytes) { write(bytes, offset); }  // not for pipes
    void commit();

    /// Empty for a pipe or a device, which cannot be replaced and so is written directly.
    const std::string& temporaryName() const { return temporary_; }

private:
    void write(std::string_view bytes, Index offset);
    void require(bool succeeded) const;

    std::string path_, target_, temporary_;  // the target is the path, with links followed
    int descriptor_;
};

/// Writes the parts one after another, through an OutputFile.
void writeFile(const std::string& path, std::initializer_list<std::string_view> parts);

}  // namespace tensorf::inline linked::detail
