#include "Execution/Serialize.h"
#include "isaac/Error.h"
#include "isaac/Tensor.h"

#include <gmock/gmock.h>

#include <cmath>

using namespace isaac;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Kind = Expr::Kind;

static int64_t apply(Kind kind, int64_t lhs, int64_t rhs) {
  return Expr::binary(kind, Expr::constant(lhs), Expr::constant(rhs)).evaluate({});
}

TEST(Expr, DivisionRoundsDown) {
  EXPECT_EQ(apply(Kind::FloorDiv, -7, 2), -4);
  EXPECT_EQ(apply(Kind::FloorDiv, 7, -2), -4);
  EXPECT_EQ(apply(Kind::FloorDiv, -8, 2), -4);
  EXPECT_EQ(apply(Kind::Mod, -7, 3), 2);
  EXPECT_EQ(apply(Kind::Mod, 7, -3), -2);
  EXPECT_EQ(apply(Kind::Mod, INT64_MIN, -1), 0);
}

TEST(Expr, OverflowAndDivisionByZeroAreErrors) {
  EXPECT_THROW(apply(Kind::Mod, 1, 0), ArgumentError);
  EXPECT_THROW(apply(Kind::FloorDiv, INT64_MIN, -1), ArgumentError);
  EXPECT_THROW(apply(Kind::Add, INT64_MAX, 1), ArgumentError);
  EXPECT_THROW(apply(Kind::Mul, int64_t{1} << 32, int64_t{1} << 31), ArgumentError);
  EXPECT_THROW(apply(Kind::ShiftLeft, 1, 63), ArgumentError);
  EXPECT_EQ(apply(Kind::ShiftLeft, 0, 200), 0);
  EXPECT_EQ(apply(Kind::ShiftRight, -5, 200), -1);
}

TEST(Expr, EvaluatesOnlyWhatItNeeds) {
  Expr n = Expr::symbol(0);
  Expr quotient = Expr::binary(Kind::FloorDiv, Expr::constant(12), n);
  std::array<int64_t, 1> zero = {0};
  EXPECT_EQ(Expr::select(n, quotient, Expr::constant(5)).evaluate(zero), 5);
  EXPECT_EQ(Expr::binary(Kind::And, n, quotient).evaluate(zero), 0);
  EXPECT_EQ(Expr::binary(Kind::Or, Expr::logicalNot(n), quotient).evaluate(zero), 1);
}

TEST(Expr, PrintsWithTheBracketsThatItNeeds) {
  std::vector<std::string> names = {"H", "R"};
  Expr h = Expr::symbol(0), r = Expr::symbol(1);
  EXPECT_EQ((Expr::binary(Kind::FloorDiv, h - r, Expr::constant(2)) + Expr::constant(1)).str(names),
            "(H - R) // 2 + 1");
  EXPECT_EQ((h - (r - Expr::binary(Kind::Min, h, r))).str(names), "H - (R - min(H, R))");
}

TEST(Problem, PrintsAsItParses) {
  std::string text =
      "T=bf16 K=64 M=16..4096/16 pad=-1 a.strides=-8192..-64/8:1 a.align=4 y.same=x:z";
  std::string error;
  std::optional<Problem> problem = Problem::parse(text, error);
  ASSERT_TRUE(problem) << error;
  EXPECT_EQ(problem->str(), text);
  EXPECT_TRUE(problem->symbols["M"].admits(32));
  EXPECT_FALSE(problem->symbols["M"].admits(24));
  EXPECT_EQ(Problem::parse(" M=1  a.align=64 ", error)->str(), "M=1");
}

TEST(Problem, NamesWhatIsMalformed) {
  for (const char *bad : {"M", "M=", "=3", "M=f99", "M=4..2", "M=1..8/0", "a.align=3", "a.size=1",
                          "a.strides=1:x", "K=2"}) {
    std::string error;
    EXPECT_FALSE(Problem::parse(std::string("K=1 ") + bad, error)) << bad;
    EXPECT_THAT(error, HasSubstr(bad));
  }
}

static unsigned bitsOf(double value, ElementType type) {
  unsigned bits = 0;
  EXPECT_TRUE(storeElement(value, type, &bits));
  return bits;
}

TEST(Scalar, EverySmallFloatSurvivesAndTiesGoToEven) {
  for (ElementType type :
       {ElementType::F8E4M3, ElementType::F8E5M2, ElementType::F16, ElementType::BF16}) {
    auto valueOf = [&](unsigned bits) { return std::get<double>(loadElement(type, &bits)); };
    for (unsigned bits = 0; std::isfinite(valueOf(bits + 1)); ++bits) {
      ASSERT_EQ(bitsOf(valueOf(bits), type), bits);
      ASSERT_EQ(bitsOf((valueOf(bits) + valueOf(bits + 1)) / 2, type), bits + (bits % 2));
    }
    EXPECT_TRUE(std::isnan(valueOf(bitsOf(NAN, type))));
  }
}

TEST(Scalar, MatchesKnownEncodings) {
  EXPECT_EQ(bitsOf(-2, ElementType::F16), 0xc000U);
  EXPECT_EQ(bitsOf(0x1p-24, ElementType::F16), 1U);
  EXPECT_EQ(bitsOf(65520, ElementType::F16), 0x7c00U);
  EXPECT_EQ(bitsOf(1.5, ElementType::BF16), 0x3fc0U);
  EXPECT_EQ(bitsOf(1e300, ElementType::BF16), 0x7f80U);
  EXPECT_EQ(bitsOf(448, ElementType::F8E4M3), 0x7eU);
  EXPECT_EQ(bitsOf(-1e9, ElementType::F8E4M3), 0xfeU);
  EXPECT_EQ(bitsOf(INFINITY, ElementType::F8E5M2), 0x7bU);
}

TEST(Scalar, RefusesWhatDoesNotFit) {
  std::complex<double> element;
  EXPECT_FALSE(storeElement(int64_t{128}, ElementType::I8, &element));
  EXPECT_FALSE(storeElement(int64_t{-1}, ElementType::U8, &element));
  EXPECT_FALSE(storeElement(int64_t{2}, ElementType::Bool, &element));
  EXPECT_FALSE(storeElement(1.0, ElementType::I32, &element));
  EXPECT_FALSE(storeElement(std::complex(1.0, 0.0), ElementType::F32, &element));
  EXPECT_TRUE(storeElement(int64_t{3}, ElementType::C128, &element));
  EXPECT_EQ(element, 3.0);
}

static Binary sampleBinary() {
  Plan::TensorMap map = {{1, Expr::constant(16)}, 2, {Expr::symbol(0)}, {}, {64}, {1}, 128, true};
  Plan::Step step = {"k",
                     Expr::symbol(0) * Expr::constant(2),
                     128,
                     2,
                     1024,
                     true,
                     {Plan::Pointer(), Plan::ScalarValue{3}, Expr::symbol(1), map}};
  Problem problem = {.symbols = {{"M", {1, 8, 1}}}};
  return {problem,
          "pass{a=1}",
          90,
          {{{Expr::symbol(0), "no"}}, Expr::constant(512), {step}},
          {{"ptx", std::string("\0\1", 2)}},
          32,
          8,
          "note"};
}

static detail::ArchiveContents sampleArchive() {
  using enum Signature::Parameter::Role;
  Signature signature = {"f",
                         {{"s", true, -2, 1}},
                         {"T"},
                         {{"a", Scalar, 0, ElementType::C64, {}, std::complex(1.0, -2.0), {}},
                          {"y", Output, {}, ElementType::I8, {Expr::symbol(0)}, {}, {1}}},
                         {{Expr::symbol(0), "s"}}};
  return {{{signature, "hash", {sampleBinary()}}}};
}

TEST(Serialize, KeepsEveryField) {
  Binary binary = sampleBinary();
  binary.modules.push_back({"ptx", "cubin", "region", "schedule"});
  binary.plan.steps[0].module = 1;
  binary.plan.steps[0].parameters.emplace_back(Plan::Direction{true});
  EXPECT_EQ(readBinary(serialize(binary)), binary);
  EXPECT_EQ(readArchive(serialize(sampleArchive())).kernels, sampleArchive().kernels);
}

TEST(Serialize, ReadsTheBytesOfFormat1) {
  using namespace std::string_view_literals;
  std::string_view bytes =
#include "test/lib/Execution/Format1.inc"
      ;
  EXPECT_EQ(readArchive(bytes).kernels, sampleArchive().kernels);
  // Enumerators are stored by their numbers, so new ones go after these.
  EXPECT_EQ(static_cast<int>(ElementType::C128), 12);
  EXPECT_EQ(static_cast<int>(Expr::Kind::Select), 23);
}

TEST(Serialize, RefusesNonsenseThatHasTheRightChecksum) {
  auto expectRefused = [](auto spoil) {
    detail::ArchiveContents archive = sampleArchive();
    spoil(archive.kernels[0].signature.parameters, archive.kernels[0].binaries[0]);
    EXPECT_THAT([&] { readArchive(serialize(archive)); }, ThrowsMessage<Error>("is damaged"));
  };
  expectRefused([](auto &parameters, auto &) { parameters[0].typeVariable = 1; });
  expectRefused(
      [](auto &parameters, auto &) { parameters[1].type = ElementType{numElementTypes}; });
  expectRefused([](auto &parameters, auto &) { parameters[1].shape[0].value = -1; });
  expectRefused(
      [](auto &parameters, auto &) { parameters[1].shape.resize(TensorView::maxRank + 1); });
  expectRefused([](auto &parameters, auto &) { parameters[1].inPlaceInputs = {64}; });
  expectRefused([](auto &parameters, auto &) { std::swap(parameters[0], parameters[1]); });
  expectRefused([](auto &, Binary &binary) { binary.plan.steps[0].grid.operands.pop_back(); });
  expectRefused([](auto &, Binary &binary) { binary.plan.steps[0].module = 1; });
  expectRefused([](auto &, Binary &binary) { binary.problem.tensors["y"].strides.resize(2); });
}

TEST(Serialize, RefusesAnyDamageAndNewerFormats) {
  const std::string bytes = serialize(sampleBinary());
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string damaged = bytes;
    damaged[i] ^= 4;
    EXPECT_THROW(readBinary(damaged), Error) << i;
    EXPECT_THROW(readBinary(bytes.substr(0, i)), Error) << i;
  }
  std::string newer = bytes;
  newer[8] = 3;
  EXPECT_THAT([&] { readBinary(newer); }, ThrowsMessage<Error>(HasSubstr("newer ISAAC")));
}
