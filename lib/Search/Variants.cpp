#include "Search/Variants.h"

#include "Search/Choice.h"
#include "Target/ModuleGpu.h"
#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/SumOfProducts.h"
#include "Transforms/Analysis/Weight.h"
#include "Transforms/Indexed/Primitives.h"
#include "Transforms/Program/Partials.h"
#include "Transforms/Program/Products.h"
#include "dialect/Contains.h"
#include "dialect/IndexAnalysis.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

namespace mlir::isaac {

LogicalResult applyPasses(ModuleOp module, StringRef passes) {
  PassManager manager(module.getContext());
  manager.enableVerifier(false);
  return failure(failed(parsePassPipeline(passes.ltrim(','), manager)) ||
                 failed(manager.run(module)));
}

namespace {

SmallVector<MapOp> getMaps(ModuleOp module) {
  SmallVector<MapOp> maps;
  module.walk([&](MapOp map) { maps.push_back(map); });
  return maps;
}

/// Tells two programs apart, whatever the order of their constants.
llvm::hash_code getFingerprint(ModuleOp module) {
  llvm::hash_code hash = 0;
  module.walk([&](Operation *op) {
    if (!isa<KernelOp>(op->getParentOp() ? op->getParentOp() : op) || op->getNumRegions())
      hash = llvm::hash_combine(hash, op->getName(), op->hashProperties(), op->getNumOperands());
    if (auto scope = dyn_cast<IndexScope>(op))
      for (Value extent : scope.getExtents())
        hash = llvm::hash_combine(hash, matchInteger(extent).value_or(-1));
  });
  return hash;
}

/// Each of `from` with each of `passes` after it, less those that come out the same.
std::vector<Variant> extend(const std::vector<Variant> &from,
                            function_ref<SmallVector<std::string>(ModuleOp)> getPasses) {
  std::vector<Variant> extended;
  DenseSet<llvm::hash_code> seen;
  for (const Variant &variant : from)
    for (const std::string &pass : getPasses(*variant.module)) {
      Variant next{variant.schedule + (variant.schedule.empty() || pass.empty() ? "" : ",") + pass,
                   variant.module.get().clone()};
      if (succeeded(applyPasses(*next.module, pass)) &&
          seen.insert(getFingerprint(*next.module)).second)
        extended.push_back(std::move(next));
    }
  return extended;
}

/// How many of a reduction's results one block should take, to read long runs of memory.
double countSideBySide(IndexAnalysis &analysis, MapOp map, ReduceOp reduce) {
  constexpr double run = 256;
  double most = 1;
  for (ReadOp read : reduce.getOps<ReadOp>()) {
    std::optional<Access> access = Access::of(read);
    LinearForm address = access ? access->estimateAddress(analysis) : LinearForm();
    double count = 1;
    for (Value index : map.getIndices())
      if (double stride = std::abs(double(address.terms.lookup(index))))
        count *= std::clamp(run / stride, 1.0, double(analysis.getRange(index).max) + 1);
    most = std::max(most, std::min(count, run));
  }
  return most;
}

/// Numbers of parts for each reduction, that give the GPU about `blocks` blocks where it has too
/// few.
SmallVector<int64_t> getParts(ModuleOp module, double blocks, bool onlyProducts) {
  // They count the reductions that isaac-rewrite has joined.
  OwningOpRef<ModuleOp> joined;
  if (containsOp<WeightOp>(module) &&
      succeeded(applyPasses(*(joined = module.clone()), "isaac-rewrite")))
    module = *joined;
  IndexAnalysis analysis;
  auto count = [&](ValueRange indices) {
    double points = 1;
    for (Value index : indices)
      points *= double(analysis.getRange(index).max) + 1;
    return points;
  };
  SmallVector<int64_t> parts;
  for (MapOp map : getMaps(module)) {
    ReduceOp reduce = getReduction(map);
    if (!reduce)
      continue;
    double results = count(map.getIndices()), terms = std::min(count(reduce.getIndices()), 1e8),
           wanted = 0;
    std::optional<Contraction> contraction =
        Contraction::match(reduce, /*mayBeVector=*/bool(getWeight(reduce)));
    // The blocks of a weighed product are small, and several fit on a multiprocessor.
    if (contraction && getWeight(reduce))
      wanted = std::min(8 * blocks / count(contraction->getIndices(contraction->batch)) /
                            std::ceil(count(contraction->getIndices(
                                          contraction->columns ? contraction->rows : 0)) /
                                      64),
                        terms / 256);
    else if (contraction)
      wanted = std::min(blocks / std::ceil(results / (128 * 128)), terms / 128);
    else if (!onlyProducts && results * terms > 1 << 17)
      wanted = std::min(
          4 * blocks /
              std::ceil(results /
                        (terms < 32 * results ? 256 : countSideBySide(analysis, map, reduce))),
          terms / 64);
    parts.push_back(wanted >= (getWeight(reduce) ? 2 : 4) ? int64_t(wanted) : 1);
  }
  while (!parts.empty() && parts.back() == 1)
    parts.pop_back();
  return parts;
}

SmallVector<std::string> getRewrites(ModuleOp module, const Gpu &gpu) {
  bool hasRaised = false, hasF32 = false, hasFilter = false;
  module.walk([&](ReduceOp reduce) {
    if (SumOfProducts::match(reduce))
      hasF32 |= reduce.getType(0).isF32();
    else if (Contraction::match(reduce))
      hasRaised = true;
    else
      hasFilter |= !getProducts(reduce.getTerms().front()).empty();
  });
  bool hasTaps = llvm::any_of(getMaps(module), [](MapOp map) { return findWindowChannel(map); });
  SmallVector<double> shares{1, 0.25};
  // The loops of a weighed product may differ in length, which only many parts even out.
  if (containsOp<ReduceOp>(module, [](ReduceOp op) { return getWeight(op) && hasProduct(op); }))
    shares.append({0.125, 0.19, 0.38, 0.5, 0.75, 1.5, 2, 4});
  // Ordinary reductions may do better without parts, or riding, where a product needs them.
  SmallVector<SmallVector<int64_t>> cuts(1);
  for (bool onlyProducts : {false, true})
    for (double share : shares)
      if (auto parts = getParts(module, share * gpu.multiprocessors, onlyProducts);
          !llvm::is_contained(cuts, parts))
        cuts.push_back(parts);
  SmallVector<std::string> rewrites;

  for (bool splitsF32 : {false, true})
    for (StringRef repack : {"none", "both", "lhs", "rhs"})
      for (ArrayRef<int64_t> parts : cuts) {
        if ((splitsF32 && !hasF32) || (repack != "none" && !hasRaised && !splitsF32))
          continue;
        rewrites.push_back(PassText("isaac-rewrite")
                               .flag("split-f32", splitsF32)
                               .add("repack", repack, repack == "none")
                               .list("parts", parts)
                               .str());
        if (hasTaps && !splitsF32 && (repack == "none" || repack == "both"))
          rewrites.push_back(PassText("isaac-rewrite")
                                 .flag("taps-first", true)
                                 .add("repack", repack, repack == "none")
                                 .list("parts", parts)
                                 .str());
        if (repack == "both")
          rewrites.push_back(PassText("isaac-rewrite")
                                 .flag("split-f32", splitsF32)
                                 .flag("fold-taps", true)
                                 .add("repack", repack)
                                 .list("parts", parts)
                                 .str());
      }
  if (hasFilter)
    rewrites.append({"isaac-rewrite{band=true}", "isaac-rewrite{band=true repack=both}"});
  return rewrites;
}

} // namespace

std::vector<Variant> proposeVariants(ModuleOp specialized) {
  FailureOr<Gpu> gpu = ::isaac::getGpu(specialized);
  if (failed(gpu))
    return {};
  std::vector<Variant> variants;
  variants.push_back({"", specialized.clone()});
  variants = extend(variants, [](ModuleOp module) {
    SmallVector<std::string> passes{"isaac-normalize"};
    if (containsOp<FloorModOp>(module))
      passes.emplace_back("isaac-normalize{share-window=true}");
    auto hasThirdFactor = [](Operation *product) {
      return product->getParentOfType<ReduceOp>() &&
             llvm::any_of(product->getUsers(), llvm::IsaPred<arith::MulFOp, arith::MulIOp>);
    };
    if (containsOp<arith::MulFOp>(module, hasThirdFactor) ||
        containsOp<arith::MulIOp>(module, hasThirdFactor) ||
        containsOp<arith::SelectOp>(module, hasThirdFactor))
      passes.emplace_back("isaac-normalize{factor=true}");
    return passes;
  });
  variants = extend(variants, proposeIndexing);

  variants = extend(variants, [&](ModuleOp) {
    SmallVector<std::string> passes;
    for (bool online : {false, true})
      for (bool products : {false, true})
        passes.push_back(PassText("isaac-recognize")
                             .flag("products", products, true)
                             .flag("online", online)
                             .str());
    return passes;
  });
  // A product that is exact on the tensor cores gains nothing from being split.
  bool hasExactProducts =
      llvm::any_of(variants, [](const Variant &variant) { return hasProduct(*variant.module); });
  variants = extend(variants, [&](ModuleOp module) {
    SmallVector<std::string> rewrites = getRewrites(module, *gpu);
    if (hasExactProducts && !hasProduct(module))
      llvm::erase_if(rewrites, [](StringRef pass) { return pass.contains("split-f32"); });
    return rewrites;
  });
  return extend(variants, [&](ModuleOp module) {
    SmallVector<std::string> passes{"isaac-fuse"};
    if (getMaps(module).size() > 1)
      passes.append({"isaac-fuse{rows=false}", "isaac-fuse{nest=false}"});
    if (llvm::count_if(getMaps(module), getReduction) > 1)
      passes.append({"isaac-fuse{chain=true}", "isaac-combine,isaac-fuse"});
    if (containsOp<KernelOp>(module, hasRiders))
      passes.emplace_back("isaac-fuse{partials=true}");
    return passes;
  });
}

} // namespace mlir::isaac
