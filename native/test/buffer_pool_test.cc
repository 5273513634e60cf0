#include "element/buffer_pool.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <thread>

#include "test/support.h"

namespace tensorfeed::test {
namespace {

constexpr std::chrono::hours kNever(1);

TEST(BufferPool, GivesAlignedWritableMemoryOfAnySize) {
  BufferPool pool(64 * kMiB, kNever);
  constexpr size_t kEdge = BufferPool::kMinPooledBytes;
  for (const size_t size : std::vector<size_t>{0, 1, 63, kEdge - 1, kEdge, kEdge + 1, 2 * kMiB, 5 * kMiB + 1}) {
    const Buffer buffer = pool.Allocate(size);
    EXPECT_EQ(buffer.size, size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 64, 0U) << size;
    std::memset(buffer.data(), 1, size);
    if (size < kEdge) continue;
    EXPECT_GE(pool.stats().live_bytes, size);
    EXPECT_LE(pool.stats().live_bytes, size + size / 8 + 4096);
  }
}

TEST(BufferPool, ReusesMemoryForASimilarSize) {
  BufferPool pool(64 * kMiB, kNever);
  for (const size_t size : {kMiB, 9 * kMiB}) {
    pool.Allocate(size).data()[0] = 42;
    EXPECT_EQ(pool.stats().live_bytes, 0U);
    EXPECT_EQ(pool.Allocate(size - 100).data()[0], 42);
  }
}

TEST(BufferPool, ServesAnySizeFromWhatOthersHaveLeft) {
  BufferPool pool(256 * kMiB, kNever);
  std::vector<Buffer> buffers;
  for (const size_t size : {kMiB / 16, 4 * kMiB, kMiB / 2, 2 * kMiB}) {
    buffers.assign(64 * kMiB / size, {});
    for (Buffer& buffer : buffers) buffer = pool.Allocate(size);
    EXPECT_EQ(pool.stats().idle_bytes + pool.stats().live_bytes, 64 * kMiB) << size;
  }
}

TEST(BufferPool, KeepsBuffersOfRandomSizesApart) {
  BufferPool pool(64 * kMiB, std::chrono::milliseconds(2));
  std::mt19937 random(1);
  std::vector<Buffer> buffers(40);
  for (int round = 0; round < 2000; ++round) {
    const size_t at = random() % buffers.size();
    Buffer& buffer = buffers[at];
    for (size_t byte = 0; byte < buffer.size; byte += 4096) ASSERT_EQ(buffer.data()[byte], at);
    buffer = pool.Allocate(BufferPool::kMinPooledBytes + (random() % (kMiB << (random() % 5))));
    for (size_t byte = 0; byte < buffer.size; byte += 4096) buffer.data()[byte] = static_cast<uint8_t>(at);
  }
  buffers.clear();
  EXPECT_TRUE(Eventually([&] { return pool.stats().idle_bytes + pool.stats().live_bytes == 0; }));
}

TEST(IdlePages, GivesUpOnlyWhatTwoRoundsHaveNotNeeded) {
  std::array<uint8_t, 100> memory{};
  IdlePages idle;
  idle.Add({memory.data(), 100});
  const auto use = [&](size_t size) { idle.Add({idle.Take(size), size}); };
  for (const auto [used, left] : {std::pair<size_t, size_t>{1, 100}, {70, 100}, {20, 70}, {10, 20}, {10, 10}}) {
    use(used);
    idle.TakeStale();
    EXPECT_EQ(idle.bytes(), left) << used;
  }
}

TEST(BufferPool, DoesNotRecycleMemoryUnderASlice) {
  BufferPool pool(64 * kMiB, kNever);
  const Bytes bytes = Noise(kMiB);
  const Buffer slice = pool.Copy(SpanOf(bytes)).Slice(100, 10);
  std::memset(pool.Allocate(kMiB).data(), 0, kMiB);
  EXPECT_EQ(Copy(slice.span()), Copy({&bytes[100], 10}));
}

TEST(BufferPool, KeepsNoMoreIdleMemoryThanItsLimit) {
  BufferPool pool(16 * kMiB, kNever);
  std::vector<Buffer> buffers(5);
  for (Buffer& buffer : buffers) buffer = pool.Allocate(8 * kMiB);
  buffers.clear();
  EXPECT_EQ(pool.stats().idle_bytes, 16 * kMiB);
  EXPECT_EQ(pool.stats().live_bytes, 0U);
}

TEST(BufferPool, GivesIdleMemoryBackEachTime) {
  BufferPool pool(64 * kMiB, std::chrono::milliseconds(4));
  for (int round = 0; round < 3; ++round) {
    pool.Allocate(kMiB);
    EXPECT_TRUE(Eventually([&] { return pool.stats().idle_bytes == 0; }));
  }
}

TEST(BufferPool, RefusesAnImpossibleSize) {
  BufferPool pool(kMiB, kNever);
  for (const size_t size : {size_t{1} << 50, SIZE_MAX}) {
    EXPECT_EQ(CodeThrownBy([&] { pool.Allocate(size); }), Code::kResourceExhausted);
  }
  EXPECT_EQ(pool.stats().live_bytes, 0U);
}

TEST(BufferPool, NeverHandsOneBufferToTwoThreads) {
  BufferPool pool(kMiB, std::chrono::milliseconds(2));
  std::vector<std::thread> threads;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&pool, mine = Noise(BufferPool::kMinPooledBytes, seed)] {
      for (int i = 0; i < 500; ++i) {
        const Buffer buffer = pool.Copy(SpanOf(mine));
        std::this_thread::yield();
        ASSERT_EQ(std::memcmp(buffer.data(), mine.data(), mine.size()), 0);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(pool.stats().live_bytes, 0U);
}

}  // namespace
}  // namespace tensorfeed::test
