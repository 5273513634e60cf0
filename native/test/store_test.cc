#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "store/frame_file.h"
#include "store/key_value_store.h"
#include "store/shared_values.h"
#include "test/support.h"

namespace tensorfeed::test {
namespace {

namespace fs = std::filesystem;
using Mode = KeyValueStore::Mode;
using Entries = std::vector<std::pair<std::string, Bytes>>;

class InFolder : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    path_ = folder_ + "/file";
  }
  void TearDown() override { fs::remove_all(folder_); }

  std::string folder_ = fs::temp_directory_path() / "tensorfeed-XXXXXX";
  std::string path_;
};

// Stands in for a full disk.
Code CodeWithFilesLimitedTo(size_t bytes, const std::function<void()>& action) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit low{bytes, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &low);
  const Code code = CodeThrownBy(action);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  return code;
}

Entries EntriesOf(KeyValueStore&& store) {
  Entries entries;
  store.ForEach([&](std::string key, Span value) { entries.emplace_back(std::move(key), Copy(value)); });
  return entries;
}

using Store = InFolder;

TEST_F(Store, KeepsWhatWasWrittenInOrderOfKey) {
  const Bytes large = Noise(kMiB);
  const Bytes small = {0, 1};
  const std::string odd_key("a\0\xC3\xA9", 4);
  for (const Mode mode : {Mode::kOwned, Mode::kShared}) {
    const std::string path = path_ + std::to_string(static_cast<int>(mode));
    {
      KeyValueStore store(path, mode);
      store.Write({{"z", SpanOf(small)}, {"gone", SpanOf(small)}, {"empty", Span{}}, {odd_key, SpanOf(small)}});
      store.Write({{"z", SpanOf(large)}, {"gone", std::nullopt}, {"never there", std::nullopt}});
      EXPECT_TRUE(Copy(store.Get("z").value().span()) == large);
      EXPECT_EQ(store.Get("empty").value().size, 0U);
      EXPECT_FALSE(store.Get("gone"));
      EXPECT_FALSE(store.Get("a"));
    }
    EXPECT_TRUE(EntriesOf({path, mode}) == (Entries{{odd_key, small}, {"empty", {}}, {"z", large}}));
  }
}

TEST_F(Store, AWriteThatFailsChangesNothing) {
  const Bytes small = {1};
  const Bytes large = Noise(kMiB);
  KeyValueStore store(path_, Mode::kOwned);
  store.Write({{"kept", SpanOf(small)}});
  const auto write = [&] { store.Write({{"kept", std::nullopt}, {"large", SpanOf(large)}}); };
  EXPECT_NE(CodeWithFilesLimitedTo(kMiB / 4, write), Code::kOk);
  store.Write({{"later", SpanOf(small)}});
  EXPECT_TRUE(EntriesOf(std::move(store)) == (Entries{{"kept", small}, {"later", small}}));
}

TEST_F(Store, HasOneOwnerAtATime) {
  const auto open = [&] { KeyValueStore(path_, Mode::kOwned); };
  {
    const KeyValueStore owner(path_, Mode::kOwned);
    EXPECT_EQ(CodeThrownBy(open), Code::kFailedPrecondition);
  }
  EXPECT_EQ(CodeThrownBy(open), Code::kOk);
}

TEST_F(Store, SharersThatStartTogetherLoseNothing) {
  std::vector<std::thread> sharers;
  for (int sharer = 0; sharer < 4; ++sharer) {
    sharers.emplace_back([&, sharer] {
      const auto share = [&] {
        KeyValueStore store(path_, Mode::kShared);
        for (int i = 0; i < 25; ++i) store.Write({{std::to_string(sharer * 100 + i), Span{}}});
      };
      EXPECT_NO_THROW(share());
    });
  }
  for (std::thread& sharer : sharers) sharer.join();
  EXPECT_EQ(EntriesOf({path_, Mode::kShared}).size(), 100U);
}

TEST_F(Store, AWriteIfAbsentKeepsTheFirstValue) {
  const Bytes first = {1};
  const Bytes second = {2};
  KeyValueStore store(path_, Mode::kShared);
  store.Write({{"key", SpanOf(first), true}});
  store.Write({{"key", SpanOf(second), true}, {"other", SpanOf(second), true}});
  EXPECT_TRUE(EntriesOf(std::move(store)) == (Entries{{"key", first}, {"other", second}}));
}

TEST_F(Store, TheLogOfBusySharersStartsOver) {
  const Bytes value = Noise(kMiB / 4);
  std::array<uintmax_t, 2> longest{};
  std::vector<std::thread> sharers;
  for (size_t sharer = 0; sharer < longest.size(); ++sharer) {
    sharers.emplace_back([&, sharer] {
      KeyValueStore store(path_, Mode::kShared);
      for (size_t i = 0; i < 320; ++i) {
        store.Write({{std::to_string(2 * i + sharer), SpanOf(value)}});
        longest.at(sharer) = std::max(longest.at(sharer), std::filesystem::file_size(path_ + "-wal"));
      }
    });
  }
  for (std::thread& sharer : sharers) sharer.join();
  EXPECT_LT(std::max(longest[0], longest[1]), 48 * kMiB);
}

TEST_F(Store, ACutOrForeignFileIsDataLoss) {
  const auto open = [&] { KeyValueStore(path_, Mode::kOwned); };
  KeyValueStore(path_, Mode::kOwned).Write({{"key", SpanOf(Noise(100000))}});
  fs::resize_file(path_, fs::file_size(path_) / 2);
  EXPECT_EQ(CodeThrownBy(open), Code::kDataLoss);
  std::ofstream(path_) << std::string(5000, 'x');
  EXPECT_EQ(CodeThrownBy(open), Code::kDataLoss);
}

TEST_F(Store, AFileThatLostItsLastBytesIsDataLoss) {
  KeyValueStore(path_, Mode::kOwned).Write({{"key", SpanOf(Noise(100))}});
  fs::resize_file(path_, fs::file_size(path_) - 3);
  EXPECT_EQ(CodeThrownBy([&] { KeyValueStore(path_, Mode::kOwned); }), Code::kDataLoss);
}

using FrameFile = InFolder;

TEST_F(FrameFile, RoundTripsUnderEveryCodec) {
  Random random(3);
  for (const Codec codec : kCodecs) {
    const Value value{List{{RandomValue(random), ArrayOf(Repetitive(2 * kMiB + 1, random()))}}};
    SaveFrame(path_, value, codec);
    EXPECT_TRUE(Same(LoadFrame(path_), value));
  }
}

TEST_F(FrameFile, ASaveThatFailsLeavesTheOldFileAlone) {
  SaveFrame(path_, {1.0}, Codec::kNone);
  const auto save = [&] { SaveFrame(path_, ArrayOf(Noise(kMiB)), Codec::kNone); };
  EXPECT_EQ(CodeWithFilesLimitedTo(kMiB / 4, save), Code::kResourceExhausted);
  EXPECT_TRUE(Same(LoadFrame(path_), {1.0}));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(FrameFile, TellsAMissingFileFromACutOne) {
  const auto load = [&] { LoadFrame(path_); };
  EXPECT_EQ(CodeThrownBy(load), Code::kNotFound);
  SaveFrame(path_, ArrayOf(Noise(5000)), Codec::kNone);
  for (const size_t size : {4096, 1, 0}) {
    fs::resize_file(path_, size);
    EXPECT_EQ(CodeThrownBy(load), Code::kDataLoss) << size;
  }
}

TEST(SharedValues, AKeyKeepsItsFirstValue) {
  SharedValues values;
  EXPECT_TRUE(values.Put("space", "key", {1.0}, kMiB));
  EXPECT_TRUE(values.Put("space", "key", {2.0}, kMiB));
  EXPECT_TRUE(Same(*values.Find("space", "key"), {1.0}));
  EXPECT_FALSE(values.Find("space", "other"));
  EXPECT_FALSE(values.Find("other", "key"));
}

TEST(SharedValues, EachSpaceHasItsOwnLimit) {
  SharedValues values;
  const Value value = ArrayOf(Noise(kMiB / 2));
  EXPECT_TRUE(values.Put("a", "first", value, kMiB));
  EXPECT_FALSE(values.Put("a", "second", value, kMiB));
  EXPECT_FALSE(values.Find("a", "second"));
  EXPECT_TRUE(values.Put("b", "second", value, kMiB));
}

TEST(SharedValues, DropsByPrefixButNotFromUnderAUser) {
  SharedValues values;
  for (const char* space : {"job/1", "job/2", "other/job/"}) values.Put(space, "key", ArrayOf({1}), kMiB);
  const auto held = values.Find("job/1", "key");
  values.Drop("job/");
  EXPECT_FALSE(values.Find("job/1", "key"));
  EXPECT_FALSE(values.Find("job/2", "key"));
  EXPECT_TRUE(values.Find("other/job/", "key"));
  EXPECT_TRUE(Same(*held, ArrayOf({1})));
}

}  // namespace
}  // namespace tensorfeed::test
