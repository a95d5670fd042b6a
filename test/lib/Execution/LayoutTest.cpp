#include "Execution/Layout.h"
#include "isaac/Error.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

using namespace isaac;

static std::array<char, 1 << 14> memory;

static TensorView randomView(std::mt19937 &random) {
  auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  TensorView view;
  view.type = std::array{ElementType::U8, ElementType::F16, ElementType::F32}[between(0, 2)];
  view.data = memory.data() + (memory.size() / 2) + (bytesOf(view.type) * between(0, 24));
  view.rank = between(0, 4);
  for (unsigned i = 0; i < view.rank; ++i) {
    view.shape[i] = between(0, 20) == 0 ? 0 : between(1, 4);
    view.strides[i] = between(-20, 20);
  }
  return view;
}

static std::set<const char *> bytesIn(const TensorView &view) {
  std::set<const char *> bytes;
  for (int64_t position = 0; position < view.size(); ++position)
    for (size_t i = 0; i < bytesOf(view.type); ++i)
      bytes.insert(static_cast<const char *>(view.data) + byteOffsetOf(view, position) + i);
  return bytes;
}

TEST(Overlap, AgreesWithEnumeration) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  auto verdict = [](bool overlaps) { return overlaps ? Overlap::Yes : Overlap::No; };
  for (int trial = 0; trial < 5000; ++trial) {
    TensorView a = randomView(random), b = randomView(random);
    std::set<const char *> first = bytesIn(a), second = bytesIn(b);
    ASSERT_EQ(overlapsItself(a), verdict(first.size() != a.size() * bytesOf(a.type))) << trial;
    ASSERT_EQ(overlap(a, b), verdict(std::ranges::any_of(
                                 first, [&](auto *byte) { return second.contains(byte); })))
        << trial;
  }
}

TEST(Overlap, DecidesLargeInterleavedViews) {
  auto *base = reinterpret_cast<float *>(memory.data());
  TensorView left(base, {1 << 24, 100}, {300, 1});
  EXPECT_EQ(overlap(left, TensorView(base + 100, {1 << 24, 200}, {300, 1})), Overlap::No);
  EXPECT_EQ(overlap(left, TensorView(base + 101, {1 << 24, 200}, {300, 1})), Overlap::Yes);
  EXPECT_EQ(overlap(TensorView(base, {1 << 30}, {2}), TensorView(base + 1, {1 << 29}, {4})),
            Overlap::No);
}

TEST(Layout, CopiesOnlyTheElements) {
  std::array<int32_t, 6> from = {1, 2, 3, 4, 5, 6}, to = {};
  copyElements(TensorView(&to[3], {2, 2}, {-3, 1}), &from[3]);
  EXPECT_EQ(to, (std::array{1, 2, 0, 4, 5, 0}));
}

TEST(Layout, HasNoFootprintPastAnyMemory) {
  EXPECT_FALSE(footprintOf(TensorView(nullptr, ElementType::F32, {INT64_MAX, 3})));
  EXPECT_FALSE(footprintOf(TensorView(nullptr, ElementType::F32, {2}, {INT64_MIN})));
  EXPECT_TRUE(footprintOf(TensorView(nullptr, ElementType::F32, {INT64_MAX, 0}))->empty());
}

TEST(TensorView, RefusesBadRanksAndStrides) {
  EXPECT_THROW(TensorView(nullptr, ElementType::F32, std::vector<int>(TensorView::maxRank + 1, 1)),
               ArgumentError);
  EXPECT_THROW(TensorView(nullptr, ElementType::F32, {2, 3}, {1}), ArgumentError);
}
