// A derived kernel is its source, compiled with the options of the kernel that it comes from.
#include "Compiler/Gradients.h"

#include "JIT/KernelImpl.h"
#include "isaac/Kernel.h"

#include <algorithm>

using namespace isaac;

static Kernel compileDerived(const std::string &source, CompileOptions options) {
  options.name.clear();
  options.fileName = "<gradient>";
  if (!options.runtimeExtents.empty()) {
    std::vector<Signature::Symbol> symbols =
        parsePrograms(source, options.fileName).front().signature.symbols;
    std::erase_if(options.runtimeExtents, [&](const ExtentRange &range) {
      auto symbol = std::ranges::find(symbols, range.name, &Signature::Symbol::name);
      return symbol == symbols.end() || symbol->isConst;
    });
  }
  return compile(source, options);
}

const std::string &Kernel::source() const { return *impl->origin().source; }

bool Kernel::hasProducts() const { return isaac::hasProducts(impl->origin()); }

Kernel Kernel::gradient(const std::vector<std::string> &inputs,
                        const std::vector<std::string> &results) const {
  std::string derived = gradientSource(impl->origin(), inputs, results);
  return compileDerived(derived, impl->compileOptions());
}

SplitGradient Kernel::splitGradient(List<Argument> arguments,
                                    const std::vector<std::string> &inputs,
                                    const std::vector<std::string> &results) const {
  const Program &program = impl->origin();
  Request request(impl->binder, impl->device, arguments, {}, Request::Needs::Layouts);
  auto [forward, backward] =
      splitGradientSources(program, impl->problemFor(request), inputs, results);
  return {compileDerived(forward, impl->compileOptions()),
          compileDerived(backward, impl->compileOptions())};
}
