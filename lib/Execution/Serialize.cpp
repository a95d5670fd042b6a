#include "Execution/Serialize.h"

#include "Execution/Consistency.h"
#include "isaac/Error.h"

#include <bit>
#include <cstring>
#include <tuple>

using namespace isaac;
using detail::ArchiveContents;

constexpr std::string_view magic = "ISAACBIN";
/// Raise it when a list of fields changes, and keep reading the older forms.
constexpr uint64_t formatVersion = 2;
constexpr int maxDepth = 1000;

static_assert(std::endian::native == std::endian::little);

namespace {

/// The stored fields of each struct, in order, for writing and for reading.
template <typename Object>
auto fieldsOf(Object &x) {
  using T = std::remove_const_t<Object>;
  using std::is_same_v, std::tie;
  if constexpr (is_same_v<T, Expr>)
    return tie(x.kind, x.value, x.operands);
  else if constexpr (is_same_v<T, Check>)
    return tie(x.condition, x.message);
  else if constexpr (is_same_v<T, Signature::Symbol>)
    return tie(x.name, x.isConst, x.defaultValue, x.position);
  else if constexpr (is_same_v<T, Signature::Parameter>)
    return tie(x.name, x.role, x.typeVariable, x.type, x.shape, x.defaultValue, x.inPlaceInputs);
  else if constexpr (is_same_v<T, Signature::TypeDefault>)
    return tie(x.variable, x.source, x.type, x.isWide);
  else if constexpr (is_same_v<T, Signature>)
    return tie(x.name, x.symbols, x.typeVariables, x.parameters, x.requirements, x.typeDefaults);
  else if constexpr (is_same_v<T, Plan::Pointer>)
    return tie(x.parameter, x.byteOffset);
  else if constexpr (is_same_v<T, Plan::ScalarValue>)
    return tie(x.parameter);
  else if constexpr (is_same_v<T, Plan::Direction>)
    return tie(x.isBackwards);
  else if constexpr (is_same_v<T, Plan::TensorMap>)
    return tie(x.base, x.elementBytes, x.dims, x.byteStrides, x.box, x.elementStrides,
               x.swizzleBytes, x.roundsToTf32);
  else if constexpr (is_same_v<T, Plan::Step>)
    return tie(x.entry, x.grid, x.threads, x.clusterSize, x.sharedBytes, x.dependentLaunch,
               x.parameters, x.module);
  else if constexpr (is_same_v<T, Plan>)
    return tie(x.checks, x.workspaceBytes, x.steps);
  else if constexpr (is_same_v<T, Binary::Module>)
    return tie(x.ptx, x.cubin, x.region, x.tunedSchedule);
  else if constexpr (is_same_v<T, Binary>)
    return tie(x.problem, x.schedule, x.capability, x.plan, x.modules, x.registers, x.spilledBytes,
               x.notes);
  else if constexpr (is_same_v<T, ArchiveContents::Entry>)
    return tie(x.signature, x.program, x.binaries);
  else
    return tie(x.kernels);
}

template <typename T>
concept Integer = std::is_integral_v<T> || std::is_enum_v<T>;

struct Writer {
  std::string bytes;

  template <Integer T>
  void write(const T &value) {
    auto word = static_cast<uint64_t>(value);
    bytes.append(reinterpret_cast<const char *>(&word), sizeof(word));
  }
  void write(const double &value) { write(std::bit_cast<uint64_t>(value)); }
  void write(const std::complex<double> &value) {
    write(value.real());
    write(value.imag());
  }
  void write(const std::string &text) {
    write(text.size());
    bytes += text;
  }
  void write(const Problem &problem) { write(problem.str()); }
  template <typename T>
  void write(const std::vector<T> &items) {
    write(items.size());
    for (const T &item : items)
      write(item);
  }
  template <typename T>
  void write(const std::optional<T> &value) {
    write(value.has_value());
    if (value)
      write(*value);
  }
  template <typename... Ts>
  void write(const std::variant<Ts...> &value) {
    write(value.index());
    std::visit([&](const auto &chosen) { write(chosen); }, value);
  }
  template <typename T>
  void write(const T &object) {
    std::apply([&](const auto &...fields) { (write(fields), ...); }, fieldsOf(object));
  }
};

struct Reader {
  std::string_view bytes;
  uint64_t version = 0;
  int depth = 0;

  static void require(bool condition) {
    if (!condition)
      throw Error("is damaged");
  }
  std::string_view take(size_t count) {
    require(count <= bytes.size());
    std::string_view front = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return front;
  }
  uint64_t word() {
    uint64_t value = 0;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

  template <Integer T>
  void read(T &value) {
    value = static_cast<T>(word());
  }
  void read(double &value) { value = std::bit_cast<double>(word()); }
  void read(std::complex<double> &value) {
    value = {std::bit_cast<double>(word()), std::bit_cast<double>(word())};
  }
  void read(std::string &text) { text = take(word()); }
  void read(Problem &problem) {
    std::string error;
    std::optional<Problem> parsed = Problem::parse(take(word()), error);
    require(parsed.has_value());
    problem = parsed.value_or(Problem());
  }
  template <typename T>
  void read(std::vector<T> &items) {
    require(++depth < maxDepth);
    for (uint64_t count = word(); count > 0; --count)
      read(items.emplace_back());
    --depth;
  }
  template <typename T>
  void read(std::optional<T> &value) {
    if (word())
      read(value.emplace());
  }
  template <typename... Ts>
  void read(std::variant<Ts...> &value) {
    uint64_t index = word();
    require(index < sizeof...(Ts));
    ((index-- == 0 ? read(value.template emplace<Ts>()) : void()), ...);
  }
  /// Format 1 has one module, and so its steps name none. It has no defaults for types.
  template <typename Object, typename Field>
  void readField(Object &object, Field &field) {
    if constexpr (std::is_same_v<Field, std::vector<Binary::Module>>) {
      if (version == 1) {
        read(field.emplace_back().ptx);
        read(field.back().cubin);
        return;
      }
    } else if constexpr (std::is_same_v<Object, Plan::Step>) {
      if (version == 1 && static_cast<void *>(&field) == &object.module)
        return;
    } else if constexpr (std::is_same_v<Field, std::vector<Signature::TypeDefault>>) {
      if (version == 1)
        return;
    }
    read(field);
  }
  template <typename T>
  void read(T &object) {
    std::apply([&](auto &...fields) { (readField(object, fields), ...); }, fieldsOf(object));
    if constexpr (requires { isConsistent(object); })
      require(isConsistent(object));
  }
};

} // namespace

/// FNV-1a. It guards against accidents only: these files hold code, and must be trusted as such.
static uint64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (char byte : bytes)
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

std::string isaac::addHeader(std::string_view body) {
  Writer header{std::string(magic)};
  header.write(formatVersion);
  header.write(checksum(body));
  return header.bytes.append(body);
}

bool isaac::hasHeader(std::string_view bytes) { return bytes.starts_with(magic); }

template <typename T>
static std::string writeWithHeader(const T &object) {
  Writer body;
  body.write(object);
  return addHeader(body.bytes);
}

template <typename T>
static T readWithHeader(std::string_view bytes) {
  if (!hasHeader(bytes))
    throw Error("isn't one of ISAAC's compiled kernels");
  Reader reader{bytes.substr(magic.size())};
  reader.version = reader.word();
  Reader::require(reader.version > 0);
  if (reader.version > formatVersion)
    throw Error("has format " + std::to_string(reader.version) + ", which needs a newer ISAAC");
  uint64_t expected = reader.word();
  Reader::require(expected == checksum(reader.bytes));
  T object;
  reader.read(object);
  Reader::require(reader.bytes.empty());
  return object;
}

std::string isaac::serialize(const Binary &binary) { return writeWithHeader(binary); }
std::string isaac::serialize(const ArchiveContents &archive) { return writeWithHeader(archive); }
Binary isaac::readBinary(std::string_view bytes) { return readWithHeader<Binary>(bytes); }
ArchiveContents isaac::readArchive(std::string_view bytes) {
  return readWithHeader<ArchiveContents>(bytes);
}
