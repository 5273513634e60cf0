#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "common/error.h"

namespace tensorfeed {

inline Code CodeOfErrno(int number) {
  if (number == ENOSPC || number == EDQUOT || number == EFBIG) return Code::kResourceExhausted;
  if (number == EACCES || number == EROFS || number == EPERM) return Code::kPermissionDenied;
  return number == ENOENT ? Code::kNotFound : Code::kInternal;
}

// For a system call that has just failed.
[[noreturn]] inline void ThrowFileError(const std::string& path) {
  const int number = errno;
  throw Error(CodeOfErrno(number), path + ": " + std::generic_category().message(number));
}

}  // namespace tensorfeed
