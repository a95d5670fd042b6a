#ifndef ISAAC_EXECUTION_BINDING_H
#define ISAAC_EXECUTION_BINDING_H

#include "Execution/Layout.h"
#include "Execution/Signature.h"
#include "Execution/SmallArray.h"

namespace isaac {

/// One call's arguments, checked and put in the signature's order. It lives on the stack, is filled
/// only as far as the signature needs (clearing it would dominate a warm call), and borrows the
/// caller's views.
struct Binding {
  /// The most parameters and outputs, and as many symbols and type variables.
  static constexpr unsigned maxParameters = 16384;
  /// Up to so many of each need no allocation.
  static constexpr unsigned fewParameters = 64;
  static constexpr unsigned none = ~0U;

  /// The address of each tensor's element [0, ..., 0] and of each scalar's bytes. It is apart from
  /// the rest so that a call can be run on copies of its tensors.
  using Addresses = SmallArray<void *, fewParameters>;

  explicit Binding(const Signature &signature)
      : signature(signature), slots(signature.parameters.size()), addresses(slots.size()),
        symbolValues(signature.symbols.size()), types(signature.typeVariables.size()) {}
  Binding(const Binding &) = delete;
  Binding &operator=(const Binding &) = delete;

  struct Slot {
    Slot() {} // NOLINT(modernize-use-equals-default): leaves the union uninitialised.

    /// Null for a scalar.
    const TensorView *view;
    union {
      Footprint footprint;
    };
    /// For an input, the written tensor that is the very same view, or `none`.
    unsigned overwrittenBy;
    /// A list in order, which starts at that written tensor, of all such inputs.
    unsigned nextSameView;
    /// Set when the call is placed.
    MemoryKind memory;
    /// What `view` or the address points to, where the caller has nothing to borrow.
    union {
      TensorView ownView;
      alignas(16) std::array<std::byte, 16> scalar;
    };
  };

  const Signature &signature;
  SmallArray<Slot, fewParameters> slots;
  Addresses addresses;
  SmallArray<int64_t, fewParameters> symbolValues;
  SmallArray<ElementType, fewParameters> types;

  unsigned size() const { return slots.size(); }
  std::span<const int64_t> symbols() const { return {symbolValues.data(), symbolValues.size()}; }
  ElementType typeOf(const Signature::Parameter &parameter) const {
    return parameter.typeVariable ? types[*parameter.typeVariable] : parameter.type;
  }
  /// Whether the parameter is a tensor with at least one element.
  bool hasElements(unsigned index) const {
    return slots[index].view && !slots[index].footprint.empty();
  }
  /// Whether the call depends on what the tensor held before.
  bool isRead(unsigned index) const {
    return signature.parameters[index].role != Signature::Parameter::Role::Output ||
           slots[index].nextSameView != none;
  }
};

} // namespace isaac

#endif // ISAAC_EXECUTION_BINDING_H
