#include "element/buffer_pool.h"

#include <gtest/gtest.h>

#include <cstring>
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
  pool.Allocate(kMiB).data()[0] = 42;
  EXPECT_EQ(pool.stats().live_bytes, 0U);
  EXPECT_EQ(pool.stats().idle_bytes, kMiB);
  const Buffer again = pool.Allocate(kMiB - 100);
  EXPECT_EQ(again.data()[0], 42);
  EXPECT_EQ(pool.stats().idle_bytes, 0U);
}

TEST(BufferPool, TakesASlightlyLargerBufferButNoMuchLargerOne) {
  BufferPool pool(64 * kMiB, kNever);
  pool.Allocate(5 * kMiB / 4);
  EXPECT_EQ(pool.Allocate(kMiB).size, kMiB);
  EXPECT_EQ(pool.stats().idle_bytes, 5 * kMiB / 4);
  pool.Allocate(kMiB / 2);
  EXPECT_EQ(pool.stats().idle_bytes, 7 * kMiB / 4);
}

TEST(BufferPool, GivesBackIdleBuffersOfOneSizeAsItNeedsAnother) {
  BufferPool pool(256 * kMiB, kNever);
  std::vector<Buffer> buffers(64);
  for (Buffer& buffer : buffers) buffer = pool.Allocate(kMiB);
  buffers.assign(16, {});
  for (Buffer& buffer : buffers) buffer = pool.Allocate(2 * kMiB);
  EXPECT_EQ(pool.stats().idle_bytes + pool.stats().live_bytes, 64 * kMiB);
}

TEST(BufferPool, DoesNotRecycleMemoryUnderASlice) {
  BufferPool pool(64 * kMiB, kNever);
  const Bytes bytes = Noise(kMiB);
  const Buffer slice = pool.Copy(SpanOf(bytes)).Slice(100, 10);
  std::memset(pool.Allocate(kMiB).data(), 0, kMiB);
  EXPECT_EQ(Copy(slice.span()), Copy({&bytes[100], 10}));
}

TEST(BufferPool, KeepsNoMoreIdleMemoryThanItsLimit) {
  BufferPool pool(2 * kMiB, kNever);
  std::vector<Buffer> buffers(5);
  for (Buffer& buffer : buffers) buffer = pool.Allocate(kMiB);
  buffers.clear();
  EXPECT_EQ(pool.stats().idle_bytes, 2 * kMiB);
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
