// The functions of io/input_file.h.
#include "io/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "io/file.h"

namespace tensorf::inline linked::detail {

InputFile::InputFile(const std::string& path) {
    // Without O_NONBLOCK, opening a pipe would wait for its writer.
    const int opened = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (opened < 0) fail("cannot open the file: ", lastCause());
    descriptor_.reset(new int(opened), [](const int* descriptor) {
        ::close(*descriptor);
        delete descriptor;
    });
    struct stat status {};
    if (::fstat(opened, &status) != 0) fail("cannot read the file: ", lastCause());
    if (S_ISDIR(status.st_mode)) fail("this is a folder, not a file");
    if (!S_ISREG(status.st_mode)) fail("this is a pipe or a device; save its data to a file first");
    size_ = status.st_size;
    if (size_ == 0) fail("the file is empty");
}

void InputFile::read(Index offset, Index bytes, void* to) const {
    for (Index done = 0; done < bytes;) {
        const Index got =
            ::pread(*descriptor_, static_cast<char*>(to) + done, bytes - done, offset + done);
        if (got < 0 && errno != EINTR) fail("cannot read the file: ", lastCause());
        if (got == 0) fail("the file became shorter while it was being read");
        done += std::max<Index>(got, 0);
    }
}

std::string InputFile::peek(Index offset, Index bytes) const {
    std::string result(std::max<Index>(0, std::min(bytes, size_ - offset)), '\0');
    read(offset, std::ssize(result), result.data());
    return result;
}

}  // namespace tensorf::inline linked::detail
