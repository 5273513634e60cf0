#include "store/key_value_store.h"

#include <sqlite3.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>
#include <utility>

#include "common/error.h"
#include "store/file_error.h"

namespace tensorfeed {
namespace {

constexpr int kSharedBusyTimeoutMs = 30000;
// Long enough for an owner that was just killed to let go.
constexpr int kOwnedBusyTimeoutMs = 500;
// 16 MiB.
constexpr int kLogPages = 4096;

Code CodeOfResult(int result) {
  switch (result & 0xFF) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR:  // Our statements are fixed, so the schema is what is wrong.
      return Code::kDataLoss;
    case SQLITE_FULL:
    case SQLITE_NOMEM:
    case SQLITE_TOOBIG:
      return Code::kResourceExhausted;
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
      return Code::kFailedPrecondition;
    case SQLITE_PERM:
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
      return Code::kPermissionDenied;
    default:
      return Code::kInternal;
  }
}

Span ColumnBytes(sqlite3_stmt* statement, int column) {
  const auto* data = static_cast<const uint8_t*>(sqlite3_column_blob(statement, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement, column))};
}

std::string ColumnText(sqlite3_stmt* statement, int column) {
  const Span bytes = ColumnBytes(statement, column);
  return {bytes.data, bytes.data + bytes.size};
}

int BindKey(sqlite3_stmt* statement, const std::string& key) {
  return sqlite3_bind_text64(statement, 1, key.data(), key.size(), SQLITE_STATIC, SQLITE_UTF8);
}

// SQLite would take a file of one byte for an empty one, and other values in bytes 18 and 19 for a read-only file or
// a write-ahead log.
void CheckHeader(const std::string& path) {
  std::array<char, 20> header{};
  const auto size = std::ifstream(path, std::ios::binary).read(header.data(), header.size()).gcount();
  if (size > 0 && (header[18] != 1 || header[19] != 1))
    throw Error(Code::kDataLoss, path + ": its header is not that of a store");
}

// SQLite's own checkpoint lets others write meanwhile, so with two busy writers it never catches up and the log never
// starts over. This one makes them wait. If another is under way, or a reader holds it up, the next commit tries again.
int BoundLog(void* /*unused*/, sqlite3* database, const char* name, int pages) {
  if (pages >= kLogPages) sqlite3_wal_checkpoint_v2(database, name, SQLITE_CHECKPOINT_RESTART, nullptr, nullptr);
  return SQLITE_OK;
}

}  // namespace

KeyValueStore::KeyValueStore(std::string path, Mode mode)
    : path_(std::move(path)), database_(nullptr, sqlite3_close_v2), get_(nullptr, sqlite3_finalize) {
  if (mode == Mode::kOwned) {
    lock_ = std::make_unique<FileLock>(path_ + "-lock", std::chrono::milliseconds(kOwnedBusyTimeoutMs));
    CheckHeader(path_);
  }
  // SQLite would let every user read a new file; its journal and log take this mode too. Not open(), as closing a
  // descriptor drops the locks of other threads. A failure shows when SQLite opens the file.
  mknod(path_.c_str(), S_IFREG | 0600, 0);
  sqlite3* opened = nullptr;
  const int result = sqlite3_open_v2(path_.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nullptr);
  database_.reset(opened);
  Check(result);

  if (mode == Mode::kOwned) {
    sqlite3_busy_timeout(opened, kOwnedBusyTimeoutMs);
    // A rollback journal keeps all committed data in one file. A write-ahead log that loses its tail loses it silently.
    Execute("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 1048576");
    Execute("BEGIN EXCLUSIVE; COMMIT");
    CheckIntegrity();
  } else {
    sqlite3_busy_timeout(opened, kSharedBusyTimeoutMs);
    // Switching to a write-ahead log ignores the busy timeout, so processes that start together take turns here.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(kSharedBusyTimeoutMs);
    while (sqlite3_exec(opened, "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr) == SQLITE_BUSY &&
           std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    Execute("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 33554432");
    sqlite3_wal_hook(opened, BoundLog, nullptr);
  }
  // An owned file that holds anything else is damaged, and must not be written to.
  if (mode == Mode::kShared || NumberFrom("SELECT count(*) FROM sqlite_master") == 0)
    Execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY NOT NULL, value BLOB NOT NULL)");
  get_ = Prepare("SELECT value FROM entries WHERE key = ?1");
}

std::optional<Buffer> KeyValueStore::Get(const std::string& key) {
  const Statement reset(get_.get(), sqlite3_reset);
  Check(BindKey(get_.get(), key));
  if (!Step(get_)) return std::nullopt;
  return BufferPool::Global().Copy(ColumnBytes(get_.get(), 0));
}

void KeyValueStore::ForEach(const std::function<void(std::string key, Span value)>& visit) {
  const Statement all = Prepare("SELECT key, value FROM entries ORDER BY key");
  while (Step(all)) visit(ColumnText(all.get(), 0), ColumnBytes(all.get(), 1));
}

void KeyValueStore::Write(const std::vector<Change>& changes) {
  const Statement put = Prepare("INSERT OR REPLACE INTO entries VALUES (?1, ?2)");
  const Statement add = Prepare("INSERT OR IGNORE INTO entries VALUES (?1, ?2)");
  const Statement erase = Prepare("DELETE FROM entries WHERE key = ?1");
  Execute("BEGIN IMMEDIATE");
  try {
    for (const Change& change : changes) {
      const Statement& statement = !change.value ? erase : change.if_absent ? add : put;
      const Statement reset(statement.get(), sqlite3_reset);
      Check(BindKey(statement.get(), change.key));
      if (change.value) {
        // A null pointer would bind NULL in place of no bytes.
        const void* data = change.value->size > 0 ? static_cast<const void*>(change.value->data) : "";
        Check(sqlite3_bind_blob64(statement.get(), 2, data, change.value->size, SQLITE_STATIC));
      }
      Step(statement);
    }
    Execute("COMMIT");
  } catch (...) {
    sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

KeyValueStore::Statement KeyValueStore::Prepare(const char* sql) {
  sqlite3_stmt* statement = nullptr;
  Check(sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr));
  return {statement, sqlite3_finalize};
}

bool KeyValueStore::Step(const Statement& statement) {
  const int result = sqlite3_step(statement.get());
  if (result != SQLITE_ROW && result != SQLITE_DONE) Check(result);
  return result == SQLITE_ROW;
}

void KeyValueStore::Execute(const char* sql) { Check(sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr)); }

void KeyValueStore::Check(int result) {
  if (result == SQLITE_OK) return;
  const std::string message = path_ + ": " + sqlite3_errmsg(database_.get());
  // SQLite knows a full disk only by ENOSPC from a write: not by a quota, nor when a sync or a new journal fails.
  if (result == SQLITE_IOERR || result == SQLITE_CANTOPEN) {
    int of_file = 0;
    sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_LAST_ERRNO, &of_file);
    for (const int number : {sqlite3_system_errno(database_.get()), of_file}) {
      if (CodeOfErrno(number) == Code::kResourceExhausted)
        throw Error(Code::kResourceExhausted, message + ": " + std::generic_category().message(number));
    }
  }
  throw Error(CodeOfResult(result), message);
}

int64_t KeyValueStore::NumberFrom(const char* sql) {
  const Statement query = Prepare(sql);
  return Step(query) ? sqlite3_column_int64(query.get(), 0) : 0;
}

void KeyValueStore::CheckIntegrity() {
  // SQLite reads the missing end of a page as zeros.
  const int64_t page_bytes = NumberFrom("PRAGMA page_size");
  if (page_bytes == 0 || std::filesystem::file_size(path_) % page_bytes != 0)
    throw Error(Code::kDataLoss, path_ + ": it ends inside a page");
  const Statement check = Prepare("PRAGMA integrity_check(1)");
  const std::string verdict = Step(check) ? ColumnText(check.get(), 0) : "no verdict";
  if (verdict != "ok") throw Error(Code::kDataLoss, path_ + ": " + verdict);
}

}  // namespace tensorfeed
