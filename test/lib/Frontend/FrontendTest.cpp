#include "Frontend/Frontend.h"

#include "llvm/Support/FormatVariadic.h"

#include <gmock/gmock.h>

namespace mlir::isaac {
namespace {

using ::isaac::Signature;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Imported {
  Signature signature;
  std::string error;
};

Imported import(const std::string &source) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Imported result;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    result.error += renderDiagnostic(diagnostic, source);
  });
  if (OwningOpRef<ModuleOp> module = importSource(source, "f.isaac", context))
    for (GenericKernelOp kernel : module->getOps<GenericKernelOp>())
      result.signature = readSignature(kernel).value_or(Signature());
  return result;
}

std::string withBody(const std::string &body) {
  return "kernel f(x: f32[N]) -> (y: f32[N]) {\n" + body + "\n}\n";
}

std::string repeat(size_t count, function_ref<std::string(size_t)> piece) {
  std::string text;
  for (size_t i = 0; i < count; ++i)
    text += piece(i);
  return text;
}

TEST(Signature, ListsSymbolsAndParameters) {
  Signature signature =
      import("kernel f<T, U>(w: u8[K // 2], const step = 2, x: T[K], eps: f32 = -inf, inout c: "
             "i32[]) -> (y: U[K * step]) { c = 0; y[i] = 0 }")
          .signature;
  EXPECT_THAT(signature.symbols,
              ElementsAre(Signature::Symbol{"step", true, 2, 1}, Signature::Symbol{"K"}));
  ASSERT_EQ(signature.parameters.size(), 5U);
  using enum Signature::Parameter::Role;
  EXPECT_THAT(llvm::map_to_vector(signature.parameters, [](auto &p) { return p.role; }),
              ElementsAre(Input, Input, Scalar, InOut, Output));
  EXPECT_EQ(signature.parameters[0].type, ::isaac::ElementType::U8);
  EXPECT_EQ(signature.parameters[2].defaultValue, ::isaac::Scalar(-HUGE_VAL));
  EXPECT_EQ(signature.parameters[4].typeVariable, 1U);
  EXPECT_EQ(signature.parameters[4].shape[0].evaluate(std::array<int64_t, 2>{3, 10}), 30);
}

TEST(Signature, HasWrittenAndImpliedRequirements) {
  Signature signature = import("kernel f(a: f32[M], b: f32[N]) -> (y: i64[]) {\n"
                               "  let t[i < M - 1] = sum(a[k] * b[k] for k)\n"
                               "  require (M %\n 4 == 0)  # Quads.\n  y = argmax(b[k] for k)\n}")
                            .signature;
  EXPECT_THAT(llvm::map_to_vector(signature.requirements, [](auto &r) { return r.message; }),
              ElementsAre("(M % 4 == 0)",
                          "M == N (index 'k' ranges over dimensions of both 'a' and 'b')",
                          "M - 1 >= 0 (the bound of an index can't be negative)",
                          "N >= 1 ('argmax' can't be over nothing)"));
}

TEST(Signature, SaysWhichInputsMayBeOverwritten) {
  auto inPlace = [](const std::string &body) {
    return import(withBody(body)).signature.parameters.at(1).inPlaceInputs;
  };
  EXPECT_THAT(inPlace("y[i] = x[i] + 1"), ElementsAre(0));
  EXPECT_THAT(inPlace("let t[j] = x[j]; y[i] = sum(t[i] * r for r < 3)"), ElementsAre(0));
  EXPECT_THAT(inPlace("y[i] = x[N - 1 - i]"), IsEmpty());
  EXPECT_THAT(inPlace("y[i] = x[i] / sum(x[j] for j)"), IsEmpty());
  EXPECT_THAT(inPlace("let t[j] = x[j]; y[i] = t[0]"), IsEmpty());
}

TEST(Source, MayBeSavedOnAnySystem) {
  Signature clean = import(withBody("y[i] = x[i]")).signature;
  ASSERT_EQ(clean.name, "f");
  for (const char *source :
       {"\xEF\xBB\xBF# Größe 大小\r\nkernel f(x: f32[N],) -> (y: f32[N])\r\n{\r\n\ty[i] = x[i] "
        "\r\n}",
        "# Gr\xF6\xDF in Latin-1\rkernel f(x: f32[N])\r-> (y: f32[N]) {\ry[i] = x[i]\r}"})
    EXPECT_EQ(import(source).signature, clean);
  EXPECT_THAT(import(std::string("\xFF\xFEk\0e\0", 6)).error, HasSubstr("save it as UTF-8"));
}

TEST(Diagnostic, HasACaretUnderTheFault) {
  EXPECT_EQ(import(withBody("\ty[i] = z[i] # 大小\r")).error,
            "f.isaac:2:9: error: 'z' is not defined\n\ty[i] = z[i] # 大小\n\t       ^");
  EXPECT_EQ(import("\xEF\xBB\xBF"
                   "fn f() = q")
                .error,
            "f.isaac:1:10: error: 'q' is not defined\nfn f() = q\n         ^");
}

TEST(Diagnostic, ShowsOnlyPartOfALongLine) {
  std::string error = import(std::string(100'000, ' ') + "?").error;
  EXPECT_THAT(error, HasSubstr("1:100001: error: unexpected character '?'"));
  EXPECT_LT(error.size(), 500U);
}

TEST(Limits, RefuseLargeSources) {
  auto statement = [](size_t i) { return llvm::formatv("let t{0} = {0}\n", i).str(); };
  EXPECT_EQ(import(withBody(repeat(65'535, statement) + "y[i] = 0")).error, "");
  EXPECT_THAT(import(withBody(repeat(65'537, statement))).error, HasSubstr("65536 statements"));
  EXPECT_THAT(import(std::string(1 << 25, '#')).error, HasSubstr("over the limit of 16777216"));
  auto parameter = [](size_t i) { return llvm::formatv("s{0}: f32,", i).str(); };
  EXPECT_THAT(import("kernel f(" + repeat(4097, parameter) + ") {}").error,
              HasSubstr("4096 parameters"));
}

TEST(Limits, RefuseDeepExpressions) {
  for (std::string piece : {"(", "-", "abs(", "x[", "1 + ", "2 ** ", "not "})
    EXPECT_THAT(import(withBody("y[i] = " + repeat(100'000, [&](size_t) { return piece; }))).error,
                HasSubstr("1000 levels"))
        << piece;
  auto loop = [](size_t i) { return llvm::formatv(" for k{0} < 2)", i).str(); };
  std::string sums = repeat(32, [](size_t) { return "sum("; }) + "1" + repeat(32, loop);
  EXPECT_THAT(import(withBody("y[i] = " + sums)).error, HasSubstr("32 indices"));
}

TEST(Limits, RefuseFunctionsThatBlowUp) {
  auto functions = [](const char *pattern) {
    return "fn f0(v) = v + v\n" +
           repeat(60, [&](size_t i) { return llvm::formatv(pattern, i + 1, i).str(); });
  };
  EXPECT_THAT(import(functions("fn f{0}(v) = f{1}(v) + f{1}(-v)\n")).error,
              HasSubstr("2000000 terms"));
  EXPECT_THAT(import(functions("fn f{0}(v) = f{1}(f{1}(v))\n")).error, HasSubstr("1000 levels"));
  EXPECT_THAT(
      import(functions("fn f{0}(v) = f{1}(v + v)\n") + withBody("require f60(N) > 0; y[i] = 0"))
          .error,
      HasSubstr("500 terms"));
}

} // namespace
} // namespace mlir::isaac
