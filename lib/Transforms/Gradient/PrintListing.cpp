#include "Frontend/Limits.h"
#include "Frontend/Operators.h"
#include "Transforms/Gradient/Listing.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include <charconv>
#include <cmath>

namespace mlir::isaac::gradient {
namespace {

using Kind = Node::Kind;
using frontend::Precedence;

Precedence tighter(Precedence level) { return Precedence(llvm::to_underlying(level) + 1); }

std::string spellLiteral(Term literal) {
  if (literal->domain == Domain::Bool)
    return literal->isLiteral(1) ? "true" : "false";
  if (literal->domain == Domain::Integer)
    return literal->integer == INT64_MIN ? "(-1 << 63)" : std::to_string(literal->integer);
  if (std::isnan(literal->real))
    return "nan";
  std::array<char, 32> digits;
  std::string text(digits.begin(), std::to_chars(digits.begin(), digits.end(), literal->real).ptr);
  return StringRef(text).find_first_of(".ei") == StringRef::npos ? text + ".0" : text;
}

/// The name that `term` is written with, which the program mustn't hide. Empty if there is none.
std::string findBuiltIn(Term term) {
  switch (term->kind) {
  case Kind::Literal:
    return term->domain == Domain::Bool || !std::isfinite(term->real)
               ? StringRef(spellLiteral(term)).ltrim('-').str()
               : "";
  case Kind::Apply:
    return term->function >= Function::Where ? stringifyFunction(term->function).str() : "";
  case Kind::Cast:
    return ::isaac::parseElementType(term->type->name) ? term->type->name : "";
  case Kind::FromBits:
    return "from_bits";
  case Kind::ToBits:
    return "to_bits";
  case Kind::Reduce:
    return stringifyReduction(term->reduction).str();
  default:
    return "";
  }
}

class Printer {
public:
  explicit Printer(const Listing &listing) : listing(listing), out(text) {}

  FailureOr<std::string> run(Location loc) {
    uint64_t size = 0;
    for (const Statement &statement : listing.statements)
      size += statement.body->size;
    if (size > limits::terms)
      return emitError(loc) << "'" << listing.name << "' would be over the limit of "
                            << limits::terms << " terms";
    if (failed(chooseNames(loc)))
      return failure();
    printSignature();
    for (Term requirement : listing.requirements) {
      out << "  require ";
      print(requirement);
      out << "\n";
    }
    for (const Statement &statement : listing.statements)
      printStatement(statement);
    out << "}\n";
    return text;
  }

private:
  LogicalResult chooseNames(Location loc) {
    llvm::StringSet<> builtIns;
    auto note = [&](Term part) {
      builtIns.insert(findBuiltIn(part));
      if (part->kind == Kind::Symbol)
        taken.insert(part->name);
    };
    for (const TypeName *variable : listing.typeVariables)
      taken.insert(variable->name);
    for (const Parameter &parameter : listing.parameters) {
      taken.insert(parameter.name);
      if (!parameter.tensor)
        continue;
      tensorNames[parameter.tensor] = parameter.name;
      for (Term index : parameter.tensor->indices)
        visit(index->extent, note);
    }
    for (const Statement &statement : listing.statements) {
      for (Term index : statement.tensor->indices)
        visit(index->extent, note);
      visit(statement.body, [&](Term part) {
        note(part);
        for (Term index : part->indices)
          visit(index->extent, note);
      });
    }
    for (StringRef name : builtIns.keys())
      if (!taken.insert(name).second)
        return emitError(loc) << "'" << listing.name << "' needs the built-in '" << name
                              << "', which a name in the signature hides; rename that";
    taken.insert_range(std::array{"and", "or", "not", "for", "if"});
    for (const Statement &statement : listing.statements) {
      std::string name = statement.tensor->name;
      llvm::replace(name, '.', '_');
      name = statement.target ? tensorNames.lookup(statement.target) : claim(name);
      tensorNames[statement.tensor] = name;
    }
    return success();
  }

  std::string claim(const std::string &wanted) {
    std::string name = wanted;
    while (!taken.insert(name).second)
      name = wanted + "_" + std::to_string(++suffixes[wanted] + 1);
    return name;
  }

  /// The first index over `N` is `n`. Others get the letters that no extent may want.
  std::string nameIndex(Term index) {
    if (index->extent->kind == Kind::Symbol && !taken.contains(index->extent->name.lower()))
      return claim(index->extent->name.lower());
    for (char letter : StringRef("ijklpqrstuvabcdefgh"))
      if (std::string name(1, letter);
          !taken.contains(name) && !taken.contains(StringRef(name).upper()))
        return claim(name);
    return claim("i");
  }

  void printSignature() {
    out << "kernel " << listing.name;
    if (!listing.typeVariables.empty()) {
      out << "<";
      llvm::interleaveComma(listing.typeVariables, out, [&](auto *type) {
        out << type->name << (type->fallback.empty() ? "" : " = ") << type->fallback;
      });
      out << ">";
    }
    out << "(";
    bool isFirst = true, hasOutputs = false;
    for (const Parameter &parameter : listing.parameters) {
      constexpr size_t fullLine = 88;
      if (parameter.role == ParameterRole::Output && !std::exchange(hasOutputs, true))
        out << ")\n    -> (";
      else if (!isFirst)
        out << (text.size() - text.rfind('\n') > fullLine ? ",\n    " : ", ");
      isFirst = false;
      printParameter(parameter);
    }
    out << ") {\n";
  }

  void printParameter(const Parameter &parameter) {
    if (!parameter.tensor)
      out << "const " << parameter.name;
    else
      out << (parameter.role == ParameterRole::InOut ? "inout " : "") << parameter.name << ": "
          << parameter.tensor->type->name;
    if (parameter.role != ParameterRole::Scalar) {
      out << "[";
      llvm::interleaveComma(parameter.tensor->indices, out, [&](Term i) { print(i->extent); });
      out << "]";
    }
    if (parameter.defaultValue) {
      out << " = ";
      print(parameter.defaultValue);
    }
  }

  void printStatement(const Statement &statement) {
    const Terms &indices = statement.tensor->indices;
    out << (statement.target ? "  " : "  let ") << tensorNames.at(statement.tensor);
    open(indices);
    if (!indices.empty()) {
      out << "[";
      printIndices(indices, statement.target ? ArrayRef<Term>() : ArrayRef(statement.body));
      out << "]";
    }
    out << " = ";
    print(statement.body);
    out << "\n";
    close(indices);
  }

  /// An index that is already in scope gets a second name.
  void open(ArrayRef<Term> indices) {
    for (Term index : indices)
      if (auto &names = indexNames[index]; names.size() < ++depths[index])
        names.push_back(nameIndex(index));
  }

  void close(ArrayRef<Term> indices) {
    for (Term index : indices)
      --depths[index];
  }

  /// Collects the extents of the dimensions that `index` subscripts alone.
  static void findRanges(Term term, Term index, DenseSet<Term> &seen, DenseSet<Term> &extents) {
    if (!term->uses(index) || !seen.insert(term).second)
      return;
    for (auto [place, operand] : llvm::enumerate(term->operands)) {
      if (term->isRead() && operand == index)
        extents.insert(term->tensor->indices[place]->extent);
      if (place == 2 || !llvm::is_contained(term->indices, index))
        findRanges(operand, index, seen, extents);
    }
  }

  /// Writes the bounds that the reads in `users`, if there are any of those, don't imply.
  void printIndices(ArrayRef<Term> indices, ArrayRef<Term> users) {
    llvm::interleaveComma(indices, out, [&](Term index) {
      print(index);
      DenseSet<Term> seen, extents;
      for (Term user : users)
        findRanges(user, index, seen, extents);
      if (users.empty() || (extents.size() == 1 && extents.contains(index->extent)))
        return;
      out << " < ";
      print(index->extent, Precedence::BitOr);
    });
  }

  void printList(ArrayRef<Term> terms) {
    llvm::interleaveComma(terms, out, [&](Term term) { print(term); });
  }

  static Precedence findPrecedence(Term term) {
    if (term->is(Function::Neg) || (term->isLiteral() && std::signbit(term->real)))
      return Precedence::Sign;
    if (term->is(Function::Not))
      return Precedence::Not;
    const auto *op = llvm::find_if(frontend::binaryOperators,
                                   [&](const auto &entry) { return term->is(entry.function); });
    return op == frontend::binaryOperators.end() ? tighter(Precedence::Power) : op->precedence;
  }

  void print(Term term, Precedence loosest = Precedence::Or) {
    bool isEnclosed = findPrecedence(term) < loosest;
    out << (isEnclosed ? "(" : "");
    printBare(term);
    out << (isEnclosed ? ")" : "");
  }

  void printBare(Term term) {
    switch (term->kind) {
    case Kind::Literal:
      out << spellLiteral(term);
      return;
    case Kind::Symbol:
      out << term->name;
      return;
    case Kind::Index:
      out << indexNames.at(term)[depths.at(term) - 1];
      return;
    case Kind::Read:
      out << tensorNames.at(term->tensor) << (term->operands.empty() ? "" : "[");
      printList(term->operands);
      out << (term->operands.empty() ? "" : "]");
      return;
    case Kind::Reduce:
      return printReduce(term);
    case Kind::Apply:
      if (term->function < Function::Where)
        return printOperator(term);
      [[fallthrough]];
    default:
      out << (term->kind == Kind::Cast ? term->type->name : findBuiltIn(term)) << "(" << term->name
          << (term->name.empty() ? "" : ", ");
      printList(term->operands);
      out << ")";
    }
  }

  void printOperator(Term term) {
    Precedence level = findPrecedence(term);
    if (term->operands.size() == 1) {
      out << (term->is(Function::Neg) ? "-" : "not ");
      return print(term->operands[0], level);
    }
    bool groupsLeft = level != Precedence::Comparison && level != Precedence::Power;
    const auto *op = llvm::find_if(frontend::binaryOperators,
                                   [&](const auto &entry) { return term->is(entry.function); });
    print(term->operands[0], groupsLeft ? level : tighter(level));
    out << " " << op->spelling << " ";
    print(term->operands[1], tighter(level));
  }

  void printReduce(Term term) {
    out << stringifyReduction(term->reduction) << "(";
    if (takesRank(term->reduction)) {
      print(term->operands[2]);
      out << ", ";
    }
    open(term->indices);
    print(term->operands[0]);
    out << " for ";
    printIndices(term->indices, ArrayRef(term->operands).take_front(2));
    if (!term->operands[1]->isLiteral(1)) {
      out << " if ";
      print(term->operands[1]);
    }
    close(term->indices);
    out << ")";
  }

  const Listing &listing;
  std::string text;
  llvm::raw_string_ostream out;
  llvm::StringSet<> taken;
  llvm::StringMap<unsigned> suffixes;
  DenseMap<Tensor *, std::string> tensorNames;
  DenseMap<Term, SmallVector<std::string, 1>> indexNames;
  /// How many times each index is in scope.
  DenseMap<Term, unsigned> depths;
};

} // namespace

void shareTerms(Algebra &algebra, Listing &listing, bool isFlat) {
  constexpr uint64_t longestRepeated = 16;
  std::vector<Statement> statements;
  for (Statement statement : listing.statements) {
    DenseMap<Term, unsigned> uses;
    visit(statement.body, [&](Term term) {
      for (Term operand : term->operands)
        ++uses[operand];
    });
    statement.body = algebra.rewrite(statement.body, [&](Term old, Term now) {
      bool isLong = uses.lookup(old) > 1 && now->size > longestRepeated;
      if ((!isLong && now->height < limits::nesting / 2) || !(isFlat || now->isSafe) ||
          old == statement.body || now->freeIndices.size() > limits::rank)
        return now;
      Tensor *part = algebra.define(statement.tensor->name + "_part", Tensor::Origin::Derived,
                                    now->freeIndices, now);
      statements.push_back({part, now});
      return algebra.read(part);
    });
    statements.push_back(statement);
  }
  listing.statements = std::move(statements);
}

FailureOr<std::string> printListing(const Listing &listing, Location loc) {
  return Printer(listing).run(loc);
}

} // namespace mlir::isaac::gradient
