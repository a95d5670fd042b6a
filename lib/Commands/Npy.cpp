#include "Commands/Npy.h"

#include "Commands/Files.h"
#include "isaac/Error.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/MathExtras.h>
#include <llvm/Support/Regex.h>

namespace isaac::commands {

using llvm::StringRef;

constexpr llvm::StringLiteral magic = "\x93NUMPY";

/// NumPy's codes, in the order of ElementType.
constexpr std::array<llvm::StringLiteral, numElementTypes> typeCodes = {
    "b1", "i1", "u1", "i4",  "i8", "V1", "V1", "f2", "V2",
    "f4", "f8", "c8", "c16", "i2", "u2", "u4", "u8"};

void setOrder(TensorView &view, std::span<const int64_t> order) {
  int64_t stride = 1;
  for (int64_t dimension : std::views::reverse(order)) {
    view.strides[dimension] = stride;
    if (llvm::MulOverflow(stride, std::max<int64_t>(view.shape[dimension], 1), stride))
      throw ArgumentError("a tensor's extents are too large for its strides to fit 64 bits");
  }
}

TensorView NpyArray::view() {
  TensorView result(bytes.data(), type, shape, {}, {MemoryKind::Host});
  if (columnMajor)
    setOrder(result, llvm::to_vector(llvm::reverse(llvm::seq<int64_t>(result.rank))));
  return result;
}

static void copyFrom(unsigned dimension, const TensorView &to, char *target, const TensorView &from,
                     const char *source) {
  auto bytes = static_cast<int64_t>(bytesOf(to.type));
  if (dimension == to.rank) {
    std::memcpy(target, source, bytes);
    return;
  }
  for (int64_t i = 0; i < to.shape[dimension]; ++i)
    copyFrom(dimension + 1, to, target + i * to.strides[dimension] * bytes, from,
             source + i * from.strides[dimension] * bytes);
}

void copyElements(const TensorView &to, const TensorView &from) {
  if (to.size() != 0)
    copyFrom(0, to, static_cast<char *>(to.data), from, static_cast<const char *>(from.data));
}

/// The group that `value` captures, after `key` in the header's Python dictionary.
static StringRef field(StringRef header, const std::string &key, const std::string &value) {
  llvm::SmallVector<StringRef> groups;
  if (!llvm::Regex("['\"]" + key + "['\"] *: *" + value).match(header, &groups))
    throw Error("its header has no plain '" + key + "'");
  return groups[1];
}

static ElementType readType(StringRef descr, std::optional<ElementType> expected) {
  StringRef code = descr.ltrim("<>|=");
  if (code == "f1")
    return ElementType::F8E5M2;
  if (code == "V1") {
    if (expected == ElementType::F8E4M3 || expected == ElementType::F8E5M2)
      return *expected;
    throw Error("it holds bare bytes; bind the tensor's type to f8e4m3 or f8e5m2");
  }
  const auto *found = llvm::find(typeCodes, code);
  if (found == typeCodes.end())
    throw Error("NumPy's type '" + descr.str() + "' is not an element type of the language");
  return static_cast<ElementType>(found - typeCodes.begin());
}

static std::vector<int64_t> readShape(StringRef text) {
  std::vector<int64_t> shape;
  for (StringRef extent : llvm::split(text.rtrim(", "), ',')) {
    // Python 2 wrote an L after long integers.
    extent = extent.trim().rtrim('L');
    if (!text.trim().empty() && (extent.getAsInteger(10, shape.emplace_back()) || shape.back() < 0))
      throw Error("its shape (" + text.str() + ") is malformed");
  }
  if (shape.size() > TensorView::maxRank)
    throw Error("its rank is above " + std::to_string(TensorView::maxRank));
  return shape;
}

/// Drops the preamble and the header from `rest`, and returns the header.
static StringRef takeHeader(StringRef &rest) {
  if (rest.starts_with("PK"))
    throw Error("it is a .npz archive; save each array with numpy.save");
  if (!rest.consume_front(magic) || rest.size() < 6)
    throw Error("it is not a .npy file");
  int version = static_cast<unsigned char>(rest[0]);
  if (version < 1 || version > 3)
    throw Error("it is in version " + std::to_string(version) + " of the format");
  size_t length = version == 1 ? llvm::support::endian::read16le(rest.data() + 2)
                               : llvm::support::endian::read32le(rest.data() + 2);
  rest = rest.drop_front(version == 1 ? 4 : 6);
  if (length > rest.size())
    throw Error("it ends inside its header");
  StringRef header = rest.take_front(length);
  rest = rest.drop_front(length);
  return header;
}

NpyArray parseNpy(std::string_view contents, std::optional<ElementType> expected) {
  StringRef rest = contents;
  StringRef header = takeHeader(rest);
  StringRef descr = field(header, "descr", "['\"]([^'\"]*)['\"]");
  NpyArray array;
  array.type = readType(descr, expected);
  array.shape = readShape(field(header, "shape", "\\(([^)]*)\\)"));
  array.columnMajor = field(header, "fortran_order", "(True|False)") == "True";

  uint64_t size = bytesOf(array.type);
  for (int64_t extent : array.shape)
    size = llvm::SaturatingMultiply<uint64_t>(size, extent);
  if (size != rest.size())
    throw Error(
        llvm::formatv("it holds {0} bytes of data, but its shape needs {1}", rest.size(), size)
            .str());
  array.bytes = rest.str();
  if (descr.starts_with(">")) {
    size_t word = bytesOf(array.type) / (isComplex(array.type) ? 2 : 1);
    for (char *first = array.bytes.data(); first != array.bytes.data() + size; first += word)
      std::reverse(first, first + word);
  }
  return array;
}

NpyArray readNpy(const std::string &path, std::optional<ElementType> expected) {
  std::string contents = readFile(path);
  try {
    return parseNpy(contents, expected);
  } catch (const Error &error) {
    throw Error("can't read " + path + ": " + error.what());
  }
}

void writeNpy(const std::string &path, const TensorView &view) {
  std::string extents;
  for (int64_t extent : view.extents())
    extents += std::to_string(extent) + ", ";
  std::string header = llvm::formatv("{{'descr': '{0}{1}', 'fortran_order': False, 'shape': ({2})}",
                                     bytesOf(view.type) == 1 ? '|' : '<',
                                     typeCodes[static_cast<size_t>(view.type)], extents);

  // The data starts at a multiple of 64 bytes, after a line end.
  std::string file = magic.str() + std::string("\1\0\0\0", 4);
  size_t start = llvm::alignTo(file.size() + header.size() + 1, 64);
  llvm::support::endian::write16le(&file[file.size() - 2], start - file.size());
  file += header;
  file.resize(start - 1, ' ');
  file += '\n';
  file.resize(start + view.size() * bytesOf(view.type));
  copyElements(TensorView(file.data() + start, view.type, {view.shape.data(), view.rank}), view);
  writeFile(path, file);
}

} // namespace isaac::commands
