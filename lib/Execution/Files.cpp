#include "Execution/Files.h"

#include "isaac/Error.h"

#include <array>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>

#include <unistd.h>

using namespace isaac;
namespace fs = std::filesystem;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE *)>;

std::string isaac::readFile(const fs::path &file) {
  File stream(std::fopen(file.c_str(), "rbe"), std::fclose);
  std::string bytes;
  std::array<char, 1 << 14> block;
  while (stream && !std::feof(stream.get()) && !std::ferror(stream.get()))
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), stream.get()));
  if (!stream || std::ferror(stream.get()))
    throw Error("can't read " + file.string() + ": " + std::strerror(errno));
  return bytes;
}

static std::error_code lastError() { return {errno, std::generic_category()}; }

static std::error_code write(const fs::path &file, std::string_view bytes, bool isDraft) {
  File stream(std::fopen(file.c_str(), isDraft ? "wbxe" : "wbe"), std::fclose);
  bool isWritten = stream &&
                   std::fwrite(bytes.data(), 1, bytes.size(), stream.get()) == bytes.size() &&
                   std::fflush(stream.get()) == 0 && (!isDraft || fsync(fileno(stream.get())) == 0);
  return isWritten ? std::error_code() : lastError();
}

static std::error_code replace(fs::path file, std::string_view bytes) {
  std::error_code ignored;
  fs::file_status old = fs::status(file, ignored);
  // A device or a pipe holds nothing to lose, and a link in /proc names a file that is open.
  if (fs::exists(old) && !fs::is_regular_file(old))
    return write(file, bytes, /*isDraft=*/false);
  if (old.type() == fs::file_type::none || (fs::exists(old) && access(file.c_str(), W_OK) != 0))
    return ignored ? ignored : lastError();
  while (fs::is_symlink(file, ignored)) {
    if (fs::canonical(file.parent_path(), ignored).string().starts_with("/proc/"))
      return write(file, bytes, /*isDraft=*/false);
    file = file.parent_path() / fs::read_symlink(file, ignored);
  }

  fs::path draft = file.parent_path() / (".isaac-" + std::to_string(std::random_device()()));
  std::error_code failure = write(draft, bytes, /*isDraft=*/true);
  if (!failure && fs::exists(old))
    fs::permissions(draft, old.permissions(), ignored);
  if (!failure)
    fs::rename(draft, file, failure);
  if (failure)
    fs::remove(draft, ignored);
  return failure;
}

void isaac::replaceFile(const fs::path &file, std::string_view bytes) {
  if (std::error_code failure = replace(file, bytes))
    throw Error("can't write " + file.string() + ": " + failure.message());
}
