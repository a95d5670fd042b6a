#include "Target/Accumulations.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace isaac {
namespace {

// In an instruction's text, the sums of chain 7 become "`7:$0, $1`" at its ends and "`7:`" inside.
constexpr char mark = '`';

/// Inline PTX with several results, which its text names only once, and before any other operand.
struct Link {
  static std::optional<Link> match(Value *value) {
    auto *call = dyn_cast<CallInst>(value);
    auto *code = call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;
    if (!code || !code->hasSideEffects() || !call->getType()->isStructTy())
      return std::nullopt;
    Link link = {call, call->getType()->getStructNumElements()};
    for (unsigned i = 0; i < link.count; ++i)
      link.sums += (i == 0 ? "$" : ", $") + std::to_string(i);
    std::tie(link.head, link.tail) = code->getAsmString().split(link.sums);
    SplitString(code->getConstraintString(), link.constraints, ",");
    if (link.head.contains('$') || !link.tail.starts_with("}"))
      return std::nullopt;
    for (StringRef rest : drop_begin(split(link.tail, '$')))
      if (unsigned number = 0; rest.consumeInteger(10, number) || number < link.count)
        return std::nullopt;
    return link;
  }

  /// The operands from which the results start, in their registers. They come last.
  MutableArrayRef<Use> getInitial() const {
    if (call->arg_size() < count)
      return {};
    for (unsigned i = 0; i < count; ++i)
      if (constraints[call->arg_size() + i] != std::to_string(i))
        return {};
    return {call->arg_end() - count, count};
  }

  /// The call in the same block whose results are the initial values, and serve nothing else.
  CallInst *findPrevious() const {
    CallInst *previous = nullptr;
    for (auto [number, operand] : enumerate(getInitial())) {
      auto *part = dyn_cast<ExtractValueInst>(operand.get());
      auto *source = part ? dyn_cast<CallInst>(part->getAggregateOperand()) : nullptr;
      if (!source || (previous && source != previous) || !part->hasOneUse() ||
          part->getIndices()[0] != number)
        return nullptr;
      previous = source;
    }
    return previous && previous->getParent() == call->getParent() &&
                   previous->getType() == call->getType() && previous->hasNUses(count)
               ? previous
               : nullptr;
  }

  void markEnd(StringRef label) const {
    call->setCalledOperand(InlineAsm::get(call->getFunctionType(),
                                          (head + label + sums + Twine(mark) + tail).str(),
                                          join(constraints, ","), /*hasSideEffects=*/true));
  }

  /// Replaces the call by one with no sums, and passes its initial values on.
  void hide(StringRef label) const {
    std::string text = (head + label + Twine(mark) + tail.split('$').first).str();
    for (StringRef rest : drop_begin(split(tail, '$'))) {
      unsigned number = 0;
      rest.consumeInteger(10, number);
      text += "$" + std::to_string(number - count) + rest.str();
    }
    SmallVector<Value *> inputs(drop_end(call->args(), count));
    SmallVector<StringRef> kept(ArrayRef(constraints).slice(count, inputs.size()));
    append_range(kept, drop_begin(constraints, count + call->arg_size()));
    auto *type =
        FunctionType::get(Type::getVoidTy(call->getContext()),
                          call->getFunctionType()->params().drop_back(count), /*isVarArg=*/false);
    auto *bare = CallInst::Create(InlineAsm::get(type, text, join(kept, ","), true), inputs, "",
                                  call->getIterator());
    bare->setDebugLoc(call->getDebugLoc());

    MutableArrayRef<Use> initial = getInitial();
    for (User *user : make_early_inc_range(call->users())) {
      auto *part = cast<ExtractValueInst>(user);
      part->replaceAllUsesWith(initial[part->getIndices()[0]]);
      part->eraseFromParent();
    }
    call->eraseFromParent();
  }

  CallInst *call;
  unsigned count;
  /// The text is these three.
  StringRef head;
  std::string sums;
  StringRef tail;
  /// Of the results, the operands, and then what else it changes.
  SmallVector<StringRef, 0> constraints;
};

} // namespace

void hideAccumulations(Module &module) {
  std::vector<std::vector<Link>> chains;
  DenseMap<CallInst *, size_t> chainOf;
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (std::optional<Link> link = Link::match(&instruction)) {
        auto previous = chainOf.find(link->findPrevious());
        size_t number = previous == chainOf.end() ? chains.size() : previous->second;
        chains.resize(std::max(chains.size(), number + 1));
        chainOf[link->call] = number;
        chains[number].push_back(std::move(*link));
      }
  for (auto [number, chain] : enumerate(chains)) {
    if (chain.size() < 3)
      continue;
    std::string label = mark + std::to_string(number) + ":";
    chain.front().markEnd(label);
    chain.back().markEnd(label);
    for (const Link &link : ArrayRef(chain).drop_front().drop_back())
      link.hide(label);
  }
}

std::optional<std::string> restoreAccumulations(std::string_view ptx) {
  std::string text;
  StringMap<StringRef> open;
  SmallVector<StringRef> pieces;
  StringRef(ptx).split(pieces, mark);
  for (auto [number, piece] : enumerate(pieces)) {
    if (number % 2 == 0) {
      text += piece;
      continue;
    }
    auto [label, sums] = piece.split(':');
    auto [chain, isFirst] = open.try_emplace(label, sums);
    if (sums.empty() ? isFirst : sums != chain->second)
      return std::nullopt;
    text += chain->second;
    if (!isFirst && !sums.empty())
      open.erase(chain);
  }
  return open.empty() && pieces.size() % 2 == 1 ? std::optional(text) : std::nullopt;
}

} // namespace isaac
