#include "isaac/Library.h"

#include <gmock/gmock.h>

namespace isaac {
namespace {

using testing::HasSubstr;
using testing::Optional;
using testing::ThrowsMessage;

TEST(Library, RunsAStockKernelAndKeepsItsCode) {
  Library library({.device = Device::Cpu});
  std::array<float, 3> x = {1, 2, 3};
  float result = 0;
  for (int call = 0; call < 2; ++call)
    library["dot"]({hostView(x.data(), {3}), hostView(x.data(), {3})}, {hostView(&result, {})});
  EXPECT_EQ(result, 14);
  EXPECT_EQ(library["dot"].statistics().compiled, 1U);
}

TEST(Library, TakesColumnMajorMatricesWithLeadingDimensions) {
  int m = 2, n = 2, k = 1, lda = 3, ldb = 2, ldc = 3;
  std::array<float, 6> a = {1, 2}, b = {10, 100}, c = {1, 1, -1, 1, 1, -1};
  Library({.device = Device::Cpu})["gemm_update"](
      {hostView(a.data(), {m, k}, {1, lda}), hostView(b.data(), {k, n}, {ldb, 1}),
       hostView(c.data(), {m, n}, {1, ldc}), 2.0F, 1.0F});
  EXPECT_THAT(c, testing::ElementsAre(21, 41, -1, 201, 401, -1));
}

TEST(Library, AppendsToOneLibraryOnly) {
  Library library;
  library.append("# Flips signs.\nkernel negate(inout x: f32[N]) { x[i] = -x[i] }", "mine.isaac");
  Operation last = library.operations().back();
  EXPECT_EQ(last.description, "Flips signs.");
  EXPECT_EQ(last.fileName, "mine.isaac");
  EXPECT_EQ(signatureOf(library[last.name].info()), "negate(inout x: f32[N])");
  EXPECT_FALSE(Library().find("negate"));
  EXPECT_THAT([] { Library()["negate"]; }, ThrowsMessage<ArgumentError>(HasSubstr("'negate'")));
}

TEST(Library, SaysWhyAKernelCannotRun) {
  Library library({.device = Device::Sim});
  library.append("kernel shift(x: f32[N], const by) -> (y: f32[N]) { y[i] = x[i + by] }");
  TensorView x(nullptr, ElementType::F32, {8});
  EXPECT_EQ(whyNot(library["shift"], {x, 0}), std::nullopt);
  EXPECT_THAT(whyNot(library["shift"], {x, 1}), Optional(HasSubstr("pad")));
  EXPECT_THAT(whyNot(library["gemv"], {x, x}), Optional(HasSubstr("'a'")));
}

} // namespace
} // namespace isaac
