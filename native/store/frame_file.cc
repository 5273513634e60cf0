#include "store/frame_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <memory>

#include "common/error.h"
#include "element/frame_decoder.h"
#include "element/frame_encoder.h"
#include "store/file_error.h"

namespace tensorfeed {
namespace {

class File {
 public:
  File(const std::string& path, int flags) : path_(path), descriptor_(open(path.c_str(), flags | O_CLOEXEC, 0600)) {
    if (descriptor_ < 0) ThrowFileError(path_);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  void Write(Span bytes) const {
    while (bytes.size > 0) {
      const ssize_t written = write(descriptor_, bytes.data, bytes.size);
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) ThrowFileError(path_);
      bytes = {bytes.data + written, bytes.size - written};
    }
  }

  void Sync() const {
    if (fsync(descriptor_) != 0) ThrowFileError(path_);
  }

 private:
  std::string path_;
  int descriptor_;
};

}  // namespace

void SaveFrame(const std::string& path, const Value& value, Codec codec) {
  const std::string partial = path + ".partial";
  try {
    const File file(partial, O_WRONLY | O_CREAT | O_TRUNC);
    for (FrameEncoder encoder(value); !encoder.done();) {
      const EncodedChunk chunk = encoder.Next(codec);
      file.Write({chunk.prefix.data(), chunk.prefix.size()});
      for (const Buffer& part : chunk.parts) file.Write(part.span());
    }
    file.Sync();
    if (rename(partial.c_str(), path.c_str()) != 0) ThrowFileError(path);
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
  File(std::filesystem::absolute(path).parent_path(), O_RDONLY | O_DIRECTORY).Sync();
}

Value LoadFrame(const std::string& path) {
  const File file(path, O_RDONLY);
  struct stat facts {};
  if (fstat(file.descriptor(), &facts) != 0) ThrowFileError(path);
  const auto size = static_cast<size_t>(facts.st_size);
  if (size == 0) ThrowDamaged("the file is empty");

  void* mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (mapped == MAP_FAILED) ThrowFileError(path);
  const auto unmap = [size](void* start) { munmap(start, size); };
  const std::unique_ptr<void, decltype(unmap)> mapping(mapped, unmap);
  return DecodeFrame({static_cast<const uint8_t*>(mapped), size});
}

}  // namespace tensorfeed
