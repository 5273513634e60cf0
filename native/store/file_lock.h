#pragma once

#include <chrono>
#include <string>

namespace tensorfeed {

// Holds a lock file against every other holder, in this process too, until it is destroyed or the process ends.
// SQLite's own lock is not enough: a process loses that when it closes the database anywhere, as copying it does.
class FileLock {
 public:
  // FAILED_PRECONDITION if another still holds it after `patience`.
  FileLock(const std::string& path, std::chrono::milliseconds patience);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_;
};

}  // namespace tensorfeed
