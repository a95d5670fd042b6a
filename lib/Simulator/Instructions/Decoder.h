#ifndef ISAAC_SIMULATOR_INSTRUCTIONS_DECODER_H
#define ISAAC_SIMULATOR_INSTRUCTIONS_DECODER_H

#include "Simulator/Machine/Machine.h"
#include "Simulator/Ptx/Type.h"

#include <initializer_list>

namespace isaac::sim {

/// Decodes a program for a `.target` of the given compute capability, or refuses it.
std::vector<Instruction> decode(const Program &program, unsigned capability);

struct Address {
  uint64_t of(Warp &warp, unsigned lane) const { return warp[base][lane] + offset; }

  Slot base;
  uint64_t offset;
  /// The state space of the variable that it names, if it names one.
  Space space;
};

/// Turns one statement into steps. A family of instructions takes the modifiers and operands that
/// it understands, and the statement is refused if any is left over.
class Decoder {
public:
  Decoder(const Statement &statement, unsigned capability, std::vector<Instruction> &code);
  void finish() const;
  [[noreturn]] void refuse() const;
  void needCapability(unsigned least) const;

  bool is(std::string_view name) const { return mnemonic == name; }
  bool take(std::string_view modifier);
  void expect(std::string_view modifier);
  /// Takes one of the choices and returns its index.
  std::optional<unsigned> takeOneOf(std::initializer_list<std::string_view> choices);
  unsigned expectOneOf(std::initializer_list<std::string_view> choices);
  /// Takes the first modifier that starts with `prefix` and returns the rest of it.
  std::optional<std::string_view> takePrefixed(std::string_view prefix);
  /// The first type that has not been taken.
  std::optional<Type> peekType() const;
  Type takeType();
  /// Generic if the instruction names none.
  Space takeSpace();
  void takeScope() { takeOneOf({"cta", "cluster", "gpu", "sys"}); }

  size_t operandCount() const { return statement.operands.size(); }
  bool isList(size_t index) const;
  bool isPredicate(size_t index) const;
  Slot source(size_t index);
  Slot result(size_t index);
  /// The terms of an operand. Unless `count` is 0, there must be that many.
  std::vector<Slot> sources(size_t index, size_t count = 0);
  std::vector<Slot> results(size_t index, size_t count = 0);
  /// `a` or `a|b`.
  std::array<Slot, 2> resultPair(size_t index);
  Address address(size_t index);
  /// The coordinates in `[map, {x, y}]`.
  std::vector<Slot> coordinates(size_t index, size_t count);
  int64_t literal(size_t index);

  Instruction &emit(Instruction::Action action);
  /// A step that each thread takes once `ready` lets it.
  Instruction &emitWait(
      Instruction::Condition ready, Instruction::Explanation explain,
      Instruction::Action action = [](Warp &, LaneMask) {});
  /// A step that waits for the threads in the mask that `members` holds, or else for all of the
  /// warp's that have not exited.
  Instruction &emitTogether(Instruction::Action action, std::optional<Slot> members = {});
  /// A step that needs all 32 threads.
  Instruction &emitWholeWarp(Instruction::Action action);
  void emitNothing() {
    emit([](Warp &, LaneMask) {});
  }

  /// A step that sets operand 0 to `compute` of the next `arity` operands, in each thread.
  template <size_t arity, typename Compute>
  Instruction &emitLanewise(Compute compute) {
    return emit(lanewise(compute, std::make_index_sequence<arity>()));
  }

private:
  template <typename Compute, size_t... index>
  Instruction::Action lanewise(Compute compute, std::index_sequence<index...>) {
    std::array<Slot, sizeof...(index)> from = {source(index + 1)...};
    return [compute, from, to = result(0)](Warp &warp, LaneMask lanes) {
      std::array<const Lanes *, sizeof...(index)> values = {&warp[from[index]]...};
      assignLanes(warp[to], lanes,
                  [=](unsigned lane) -> uint64_t { return compute((*values[index])[lane]...); });
    };
  }
  const std::vector<Value> &operand(size_t index, size_t count, bool isAddress);

  const Statement &statement;
  unsigned capability;
  std::vector<Instruction> &code;
  std::string_view mnemonic;
  std::vector<std::string_view> modifiers;
  uint64_t takenOperands = 0;
  std::vector<Slot> reads, writes;
};

// The families. Each says whether the statement was one of its own.
bool decodeInteger(Decoder &decoder);
bool decodeBitwise(Decoder &decoder);
bool decodeFloat(Decoder &decoder);
bool decodeCompare(Decoder &decoder);
bool decodeConvert(Decoder &decoder);
bool decodeDataMovement(Decoder &decoder);
bool decodeWarpExchange(Decoder &decoder);
bool decodeBarrier(Decoder &decoder);
bool decodeMbarrier(Decoder &decoder);
bool decodeAsyncCopy(Decoder &decoder);
bool decodeMma(Decoder &decoder);
bool decodeWgmma(Decoder &decoder);
/// cp.async.bulk.tensor, once those modifiers have been taken.
void decodeTensorCopy(Decoder &decoder);
/// Likewise st.async.
void decodeAsyncStore(Decoder &decoder);

} // namespace isaac::sim

#endif // ISAAC_SIMULATOR_INSTRUCTIONS_DECODER_H
