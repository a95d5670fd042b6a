#ifndef ISAAC_EXECUTION_PROBLEM_H
#define ISAAC_EXECUTION_PROBLEM_H

#include "isaac/ElementType.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace isaac {

struct Signature;

/// What a kernel is specialised to. It goes by names, so it parses without the kernel:
///
///   T=bf16 K=64 M=16..4096/16 a.strides=64..8192/8:1 a.align=4 y.same=x
///
/// Here M is known only at run time, lies in [16, 4096] and is a multiple of 16; so is the row
/// stride of `a`, in its own range; `a` is aligned to 4 bytes; and `y` is the very same view as
/// `x`.
struct Problem {
  /// An extent, a const or a stride: a multiple of `divisor` in [min, max].
  struct Value {
    int64_t min = 0;
    int64_t max = 0;
    int64_t divisor = 1;

    static Value fixed(int64_t value) { return {value, value, 1}; }
    bool isFixed() const { return min == max; }
    bool admits(int64_t value) const {
      return min <= value && value <= max && value % divisor == 0;
    }
    bool operator==(const Value &) const = default;
  };

  static constexpr unsigned maxAlignment = 16;

  struct Tensor {
    /// In elements. Empty means dense row-major, also over run-time extents.
    std::vector<Value> strides;
    /// Of the first element's address, in bytes. A power of two.
    unsigned alignment = maxAlignment;
    /// For a written tensor: the inputs that are the very same view.
    std::vector<std::string> sameAs;

    bool operator==(const Tensor &) const = default;
  };

  std::map<std::string, ElementType> types;
  /// Extents and consts. A const that is left out has its default.
  std::map<std::string, Value> symbols;
  /// Tensors that are left out are dense and aligned; see `tensor`.
  std::map<std::string, Tensor> tensors;

  const Tensor &tensor(const std::string &name) const;

  /// One line, which is the same for equal problems. It has no commas, braces or quotes.
  std::string str() const;
  /// Doesn't throw, so that passes may call it. On failure `error` says why.
  static std::optional<Problem> parse(std::string_view text, std::string &error);

  /// A stride that is known only at run time.
  struct StrideSymbol {
    unsigned parameter;
    unsigned dimension;
  };
  /// The run-time strides, by parameter and then by dimension. Entry `i` is the symbol numbered
  /// `signature.symbols.size() + i`.
  std::vector<StrideSymbol> strideSymbols(const Signature &signature) const;

  bool operator==(const Problem &) const = default;
};

} // namespace isaac

#endif // ISAAC_EXECUTION_PROBLEM_H
