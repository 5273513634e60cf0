#include "store/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <thread>

#include "store/file_error.h"

namespace tensorfeed {

FileLock::FileLock(const std::string& path, std::chrono::milliseconds patience)
    : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
  if (descriptor_ < 0) ThrowFileError(path);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  // Any other failure is a file system without these locks, where SQLite's has to do.
  while (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (std::chrono::steady_clock::now() >= deadline) {
      close(descriptor_);
      throw Error(Code::kFailedPrecondition, path + " is locked");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

FileLock::~FileLock() { close(descriptor_); }

}  // namespace tensorfeed
