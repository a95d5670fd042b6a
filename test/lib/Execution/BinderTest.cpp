#include "Execution/Binder.h"
#include "Execution/Matching.h"
#include "Execution/Mirror.h"

#include <gmock/gmock.h>

#include <ctime>

using namespace isaac;
using testing::HasSubstr;
using Role = Signature::Parameter::Role;

namespace {

/// `kernel f<T>(x: T[M, N], const step = 1, w: T[N], alpha: i8 = 2) -> (y: T[M, N // step])`, which
/// requires `N > 1` and reads `x` only at the element being written.
Signature sampleSignature() {
  Expr m = Expr::symbol(0), n = Expr::symbol(1), step = Expr::symbol(2);
  return {"f",
          {{"M"}, {"N"}, {"step", true, 1, 1}},
          {"T"},
          {{"x", Role::Input, 0, {}, {m, n}},
           {"w", Role::Input, 0, {}, {n}},
           {"alpha", Role::Scalar, {}, ElementType::I8, {}, int64_t{2}},
           {"y", Role::Output, 0, {}, {m, Expr::binary(Expr::Kind::FloorDiv, n, step)}, {}, {0}}},
          {{Expr::binary(Expr::Kind::Greater, n, Expr::constant(1)), "N > 1"}}};
}

class BinderTest : public testing::Test {
protected:
  void bind(List<Argument> arguments, List<TensorView> outputs = {}) {
    // The binding borrows its views.
    keptArguments.assign(arguments.begin(), arguments.end());
    keptOutputs.assign(outputs.begin(), outputs.end());
    binder.bind(keptArguments, keptOutputs, binding);
    checkAddresses(binder, binding, !outputs.empty());
    checkLayouts(binder, binding);
  }

  std::string faultOf(List<Argument> arguments, List<TensorView> outputs = {}) {
    try {
      bind(arguments, outputs);
    } catch (const ArgumentError &error) {
      return error.what();
    }
    return "none";
  }

  std::string problemOf(List<Argument> arguments, List<TensorView> outputs = {}) {
    bind(arguments, outputs);
    Problem problem = exactProblem(binding);
    EXPECT_TRUE(admits(problem, binding));
    return problem.str();
  }

  alignas(64) std::array<float, 256> memory = {};
  TensorView x{&memory[0], {3, 4}};
  TensorView w{&memory[64], {4}};
  TensorView y{&memory[128], {3, 4}};
  Binder binder{sampleSignature()};
  Binding binding{binder.signature};
  std::vector<Argument> keptArguments;
  std::vector<TensorView> keptOutputs;
};

} // namespace

TEST_F(BinderTest, TakesArgumentsByPositionOrName) {
  EXPECT_EQ(problemOf({x, 2, w, -5}), "T=f32 M=3 N=4 step=2");
  EXPECT_EQ(*static_cast<int8_t *>(binding.addresses[2]), -5);
  EXPECT_THAT(binding.slots[3].view->extents(), testing::ElementsAre(3, 2));
  EXPECT_EQ(problemOf({named("w", w), x, named("T", ElementType::F32)}), "T=f32 M=3 N=4 step=1");
  EXPECT_EQ(*static_cast<int8_t *>(binding.addresses[2]), 2);
  EXPECT_EQ(binder.info().parameters[1].name, "step");
  EXPECT_EQ(binder.info().outputs[0].shape[1], "N // step");
}

TEST_F(BinderTest, NamesTheParameterAtFault) {
  EXPECT_EQ(faultOf({x}), "f: the argument 'w' is missing");
  EXPECT_EQ(faultOf({x, w}), "f: 'step' must be an integer");
  EXPECT_EQ(faultOf({1.5, 1, w}), "f: 'x' must be a tensor");
  EXPECT_EQ(faultOf({x, named("x", x)}), "f: 'x' is given twice");
  EXPECT_EQ(faultOf({named("z", x)}), "f: there is no parameter 'z'");
  EXPECT_EQ(faultOf({x, 1, x}), "f: 'w' has 2 dimensions, but is declared with 1");
  EXPECT_EQ(faultOf({x, 1, w, 300}), "f: 'alpha' is declared i8, which can't hold 300");
  EXPECT_EQ(faultOf({x, 1, TensorView(w.data, ElementType::F16, {4})}),
            "f: 'w' is f16, but T is already f32");
  EXPECT_EQ(faultOf({x, 1, TensorView(&memory[64], {5})}),
            "f: 'w' has the shape [5], but its dimension 0 must be N = 4");
  EXPECT_EQ(faultOf({TensorView(&memory[0], {3, 1}), 1, w}), "f: requires N > 1 (N = 1)");
  EXPECT_THAT(faultOf({x, 0, w}), HasSubstr("in 'y', an extent divides by zero (N = 4, step = 0)"));
  EXPECT_THAT(faultOf({x, -1, w}), HasSubstr("'y' would have the negative extent N // step = -4"));
  EXPECT_THAT(faultOf({x, 1, w, named("M", 9)}), HasSubstr("'x' has the shape [3, 4]"));
  EXPECT_THAT(faultOf({x, 1, w, 1, y}), HasSubstr("at most 4 arguments"));
  EXPECT_THAT(faultOf({x, 1, w}, {y, y}), HasSubstr("has 1 outputs, but 2"));
}

TEST_F(BinderTest, RefusesAddressesThatCannotWork) {
  EXPECT_EQ(faultOf({x, 1, TensorView(nullptr, ElementType::F32, {4})}, {y}), "f: 'w' has no data");
  EXPECT_THAT(faultOf({x, 1, TensorView(static_cast<char *>(w.data) + 2, ElementType::F32, {4})}),
              HasSubstr("address of 'w'"));
  EXPECT_THAT(faultOf({x, 1, w}, {TensorView(&std::as_const(memory)[128], {3, 4})}),
              HasSubstr("'y' is written, but is read-only"));
}

TEST_F(BinderTest, FollowsTheRulesOfOverlap) {
  EXPECT_THAT(problemOf({x, 1, w}, {x}), HasSubstr("y.same=x"));
  EXPECT_EQ(faultOf({TensorView(&memory[0], {3, 4}, {8, 2}), 1, w},
                    {TensorView(&memory[1], {3, 4}, {8, 2})}),
            "none");
  EXPECT_THAT(faultOf({x, 1, w}, {TensorView(&memory[4], {3, 4})}),
              HasSubstr("'y' is written, but shares memory with 'x'"));
  EXPECT_THAT(faultOf({x, 1, w}, {TensorView(&memory[0], {3, 4}, {1, 3})}), HasSubstr("with 'x'"));
  EXPECT_THAT(faultOf({x, 1, w}, {TensorView(&memory[64], {3, 4})}), HasSubstr("with 'w'"));
  EXPECT_THAT(faultOf({x, 1, w}, {TensorView(&memory[128], {3, 4}, {3, 1})}),
              HasSubstr("with itself"));
}

TEST_F(BinderTest, IgnoresWhatCannotMatter) {
  EXPECT_EQ(problemOf({TensorView(&memory[0], {1, 4}, {99, 1}), 1, w}), "T=f32 M=1 N=4 step=1");
  EXPECT_EQ(problemOf({TensorView(&memory[1], {0, 4}, {7, 7}), 1, w}), "T=f32 M=0 N=4 step=1");
  EXPECT_EQ(problemOf({TensorView(&memory[18], {3, 4}, {-8, 1}), 1, w}),
            "T=f32 M=3 N=4 step=1 x.strides=-8:1 x.align=8");
}

TEST_F(BinderTest, MatchesProblemsWithRanges) {
  std::string error;
  Problem problem = *Problem::parse("T=f32 M=1..8 N=4 step=1 x.strides=4..64/4:1 x.align=8", error);
  SymbolTable table(binder.signature, problem);
  SymbolTable::Storage storage;
  bind({TensorView(&memory[0], {3, 4}, {12, 1}), 1, w});
  EXPECT_TRUE(admits(problem, binding));
  EXPECT_THAT(table.valuesFor(binding, storage), testing::ElementsAre(3, 4, 1, 12));
  bind({TensorView(&memory[0], {1, 4}, {7, 1}), 1, w});
  EXPECT_TRUE(admits(problem, binding));
  EXPECT_EQ(table.valuesFor(binding, storage).back() % 4, 0);
  bind({TensorView(&memory[0], {3, 4}, {6, 1}), 1, w});
  EXPECT_FALSE(admits(problem, binding));
  bind({TensorView(&memory[1], {3, 4}), 1, w});
  EXPECT_FALSE(admits(problem, binding));
  bind({x, 1, w}, {x});
  EXPECT_FALSE(admits(problem, binding));
}

TEST_F(BinderTest, MirrorsKeepAlignmentAndAliases) {
  TensorView reversed(&memory[9], {3, 4}, {-4, 1});
  bind({reversed, 1, w}, {reversed});
  Mirror mirror(binding, [](unsigned) { return true; });
  alignas(256) std::array<std::byte, 1024> block = {};
  ASSERT_LE(mirror.bytes(), block.size());
  ASSERT_EQ(mirror.pieces().size(), 2U);
  EXPECT_TRUE(mirror.pieces()[1].isRead);
  Binding::Addresses addresses = mirror.addressesIn(block.data());
  EXPECT_EQ(addresses[0], addresses[3]);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(addresses[0]) % 16, 4U);
}

TEST_F(BinderTest, NamedListsAndOptionsOwnWhatTheyWereMadeFrom) {
  const std::string longText(100, 's');
  auto make = [&]() -> Arguments { return {x, named(std::string("w"), w)}; };
  Arguments arguments = make();
  CallOptions options = {.schedule = std::string(longText)};
  const std::string reused(100, '?');
  EXPECT_EQ(problemOf(arguments), "T=f32 M=3 N=4 step=1");
  EXPECT_EQ(std::string_view(options.schedule), longText);
  EXPECT_NE(options.schedule.data(), reused.data());
}

TEST(TensorView, TakesExtentsOfAnyIntegerType) {
  size_t rows = 3;
  int columns = 4;
  float *data = nullptr;
  EXPECT_THAT(TensorView(data, {rows, columns}).extents(), testing::ElementsAre(3, 4));
  EXPECT_EQ(TensorView(data, std::vector<size_t>{3, 4}, {1U, rows}).strides[1], 3);
}

namespace {
/// `count` matrices, each with extents of its own and an output that may be written over it.
class LongSignature : public testing::Test {
protected:
  static constexpr unsigned count = 4096;

  static Signature signature() {
    Signature result = {"long"};
    for (unsigned i = 0; i < 2 * count; ++i) {
      result.symbols.push_back({"N" + std::to_string(i)});
      unsigned input = i % count;
      result.parameters.push_back({(i < count ? "x" : "y") + std::to_string(input),
                                   i < count ? Role::Input : Role::Output,
                                   {},
                                   ElementType::F32,
                                   {Expr::symbol(2 * input), Expr::symbol((2 * input) + 1)},
                                   {},
                                   {input}});
    }
    return result;
  }

  /// Two rows of two, side by side in one matrix or one after another.
  void layOut(bool isInterleaved) {
    inputs.clear();
    outputs.clear();
    for (size_t i = 0; i < size_t{2} * count; ++i) {
      TensorView view(&memory[i * (isInterleaved ? 2 : 4)], {2, 2},
                      {isInterleaved ? 4 * count : 2, 1});
      i % 2 == 0 ? inputs.push_back(view) : outputs.push_back(view);
    }
  }

  std::string problemOrFault() {
    try {
      binder.bind(inputs, outputs, binding);
      checkAddresses(binder, binding, true);
    } catch (const ArgumentError &error) {
      return error.what();
    }
    Problem problem = exactProblem(binding);
    EXPECT_TRUE(admits(problem, binding));
    return problem.str();
  }

  std::vector<float> memory = std::vector<float>(size_t{8} * count);
  Arguments inputs;
  Outputs outputs;
  Binder binder{signature()};
  Binding binding{binder.signature};
};
} // namespace

TEST_F(LongSignature, FindsEachOverlapAndNoOther) {
  for (bool isInterleaved : {false, true}) {
    layOut(isInterleaved);
    outputs[4000] = std::get<TensorView>(inputs[4000].value);
    EXPECT_THAT(problemOrFault(), HasSubstr("y4000.same=x4000"));
    outputs[70] = std::get<TensorView>(inputs[3000].value);
    EXPECT_THAT(problemOrFault(), HasSubstr("'y70' can't be written over 'x3000'"));

    layOut(isInterleaved);
    outputs[99].data = static_cast<float *>(outputs[99].data) + 1;
    EXPECT_THAT(problemOrFault(), HasSubstr("'y99' is written, but shares memory with 'x100'"));
    layOut(isInterleaved);
    outputs[5] = outputs[count - 1];
    EXPECT_THAT(problemOrFault(), HasSubstr("shares memory with 'y"));
  }
}

TEST_F(LongSignature, ColumnsTakeAboutAsLongAsSeparateTensors) {
  auto clocksFor = [&](bool isInterleaved) {
    layOut(isInterleaved);
    std::clock_t start = std::clock();
    for (int i = 0; i < 5; ++i) {
      binder.bind(inputs, outputs, binding);
      checkAddresses(binder, binding, true);
    }
    return std::clock() - start;
  };
  // Comparing all pairs would take a thousand times as long.
  EXPECT_LT(clocksFor(true), 30 * (clocksFor(false) + 1));
}
