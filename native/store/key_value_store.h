#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "element/buffer_pool.h"
#include "store/file_lock.h"

struct sqlite3;
struct sqlite3_stmt;

namespace tensorfeed {

// Keys and bytes in one SQLite file. Errors: DATA_LOSS for damage, RESOURCE_EXHAUSTED for a full disk,
// FAILED_PRECONDITION when another owner holds the file. One thread uses it at a time.
class KeyValueStore {
 public:
  enum class Mode {
    kOwned,   // One owner, checked when opened, and on the disk when Write returns.
    kShared,  // Many processes. A power cut may lose the last writes, but leaves the rest sound.
  };

  struct Change {
    std::string key;
    std::optional<Span> value;  // Nothing deletes the key.
    bool if_absent = false;     // A key that has a value keeps it.
  };

  KeyValueStore(std::string path, Mode mode);

  std::optional<Buffer> Get(const std::string& key);
  void ForEach(const std::function<void(std::string key, Span value)>& visit);

  // All of the changes or none.
  void Write(const std::vector<Change>& changes);

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  Statement Prepare(const char* sql);
  bool Step(const Statement& statement);
  void Execute(const char* sql);
  void Check(int result);
  int64_t NumberFrom(const char* sql);
  void CheckIntegrity();

  std::string path_;
  std::unique_ptr<FileLock> lock_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  Statement get_;
};

}  // namespace tensorfeed
