#include "Conversion/ToNVVM/PtxBuilder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::isaac::nvvm {

Value PtxBuilder::resize(Value integer, unsigned bits) {
  unsigned from = integer.getType().getIntOrFloatBitWidth();
  if (from == bits)
    return integer;
  return from > bits ? createOrFold<arith::TruncIOp>(getIntegerType(bits), integer)
                     : createOrFold<arith::ExtSIOp>(getIntegerType(bits), integer);
}

Value PtxBuilder::bitcast(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (isa<VectorType>(value.getType()) || isa<VectorType>(type))
    return LLVM::BitcastOp::create(*this, type, value);
  return arith::BitcastOp::create(*this, type, value);
}

Value PtxBuilder::isEqual(Value lhs, Value rhs) {
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, lhs, rhs);
}

/// LLVM has no 8-bit floats.
static Type getLaneType(Type element) {
  return element.getIntOrFloatBitWidth() == 8 ? IntegerType::get(element.getContext(), 8) : element;
}

Value PtxBuilder::packWord(ValueRange elements) {
  Type lane = getLaneType(elements.front().getType());
  Value word = bitcast(elements.front(), lane);
  if (elements.size() > 1) {
    word = LLVM::PoisonOp::create(*this, VectorType::get(int64_t(elements.size()), lane));
    for (auto [place, element] : llvm::enumerate(elements))
      word =
          LLVM::InsertElementOp::create(*this, word, bitcast(element, lane), i32(int64_t(place)));
  }
  // PTX has no 8-bit registers.
  unsigned bits = elements.size() * lane.getIntOrFloatBitWidth();
  return resize(bitcast(word, getIntegerType(bits)), std::max(bits, 16U));
}

SmallVector<Value> PtxBuilder::unpack(ValueRange words, TypeRange elements) {
  Type lane = getLaneType(elements.front());
  if (words.size() > elements.size()) {
    Value high = arith::ShLIOp::create(*this, resize(words[1], 128),
                                       arith::ConstantIntOp::create(*this, 64, 128));
    return {arith::OrIOp::create(*this, high, arith::ExtUIOp::create(*this, lane, words[0]))};
  }
  auto perWord = int64_t(elements.size() / words.size());
  SmallVector<Value> values;
  for (Value word : words) {
    word = bitcast(resize(word, perWord * lane.getIntOrFloatBitWidth()),
                   perWord > 1 ? VectorType::get(perWord, lane) : lane);
    for (int64_t place = 0; place < perWord; ++place)
      values.push_back(
          bitcast(perWord > 1 ? LLVM::ExtractElementOp::create(*this, word, i32(place)) : word,
                  elements.front()));
  }
  return values;
}

static char getConstraint(Type type) {
  if (auto pointer = dyn_cast<LLVM::LLVMPointerType>(type))
    return pointer.getAddressSpace() == unsigned(NVVM::NVVMMemorySpace::Shared) ? 'r' : 'l';
  if (isa<FloatType>(type))
    return type.isF32() ? 'f' : 'd';
  return type.isInteger(1) ? 'b' : type.isInteger(16) ? 'h' : type.isInteger(32) ? 'r' : 'l';
}

SmallVector<Value> PtxBuilder::ptx(const Twine &text, ValueRange inputs, TypeRange results,
                                   ValueRange initial) {
  std::string constraints;
  for (Type type : results)
    constraints += {'=', getConstraint(type), ','};
  for (Type type : inputs.getTypes())
    constraints += {getConstraint(type), ','};
  for (size_t number = 0; number < initial.size(); ++number)
    constraints += std::to_string(number) + ',';
  SmallVector<Value> operands = inputs;
  llvm::append_range(operands, initial);
  Type type = results.size() > 1
                  ? LLVM::LLVMStructType::getLiteral(getContext(), llvm::to_vector(results))
              : results.empty() ? Type()
                                : results.front();
  auto call = LLVM::InlineAsmOp::create(
      *this, type, operands, text.str(), constraints + "~{memory}",
      /*has_side_effects=*/true, /*is_align_stack=*/false, LLVM::TailCallKind::None,
      /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr);
  if (results.size() <= 1)
    return call.getResults();
  return llvm::map_to_vector(llvm::seq(int64_t(results.size())), [&](int64_t number) -> Value {
    return LLVM::ExtractValueOp::create(*this, call.getRes(), number);
  });
}

std::string PtxBuilder::listOperands(size_t first, size_t count) {
  return llvm::join(llvm::map_range(llvm::seq(first, first + count),
                                    [](size_t number) { return "$" + std::to_string(number); }),
                    ", ");
}

/// ptxas schedules across branches and barriers, but not across a loop. This one never repeats.
std::string PtxBuilder::getSchedulingFence() {
  return "{\n.reg .pred never;\n.reg .b32 blocks;\nmov.u32 blocks, %nctaid.x;\n"
         "setp.eq.u32 never, blocks, 0;\nagain${:uid}:\n@never fence.proxy.async.shared::cta;\n"
         "@never bra again${:uid};\n}\n";
}

void PtxBuilder::when(Value condition, function_ref<void()> build) {
  InsertionGuard restore(*this);
  if (condition)
    setInsertionPoint(scf::IfOp::create(*this, condition).thenYield());
  build();
}

} // namespace mlir::isaac::nvvm
