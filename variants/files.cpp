#include "variants/files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>
#include <tilebook/error.hpp>

namespace tilebook {
namespace {

namespace fs = std::filesystem;

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

[[noreturn]] void fail(std::string_view action, const fs::path& path, int code) {
  throw Error(fmt::format("cannot {} {}: {}", action, path.string(), std::strerror(code)));
}

void append_utf8(std::string& text, std::uint32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(more == 0 ? code : (0xFF80U >> more) | (code >> (6 * more)));
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) -> std::uint32_t {
    return static_cast<unsigned char>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<unsigned char>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    std::uint32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(at) & 0x3FF);
    }
    append_utf8(text, code);
  }
  return text;
}

// Gives 0, or the error number.
int write_all(const fs::path& path, std::string_view bytes) {
  const File file(std::fopen(path.c_str(), "wbe"));
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fflush(file.get()) != 0) {
    return errno;
  }
  return 0;
}

}  // namespace

std::string read_file(const fs::path& path, std::uintmax_t limit) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail("read", path, errno);
  std::error_code unknown;  // as for a pipe
  const std::uintmax_t size = fs::file_size(path, unknown);
  std::string bytes;
  if (!unknown && size <= limit) bytes.reserve(size);
  char piece[1 << 16];
  while (std::feof(file.get()) == 0) {
    const std::size_t count = std::fread(piece, 1, sizeof piece, file.get());
    if (std::ferror(file.get()) != 0) fail("read", path, errno);
    bytes.append(piece, count);
    if (bytes.size() > limit || (!unknown && size > limit)) {
      throw Error(fmt::format("{} is longer than the limit of {} bytes", path.string(), limit));
    }
  }
  return bytes;
}

std::string read_text(const fs::path& path, std::uintmax_t limit) {
  std::string saved = read_file(path, limit);
  const bool big_endian =
      saved.starts_with("\xFE\xFF") || (saved.size() > 1 && saved[0] == 0 && saved[1] != 0);
  if (big_endian || saved.starts_with("\xFF\xFE") || (saved.size() > 1 && saved[0] != 0 && saved[1] == 0)) {
    saved = from_utf16(saved, big_endian);
  }
  std::string text;
  text.reserve(saved.size());
  for (std::size_t at = saved.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < saved.size(); ++at) {
    if (saved[at] != '\r') {
      text += saved[at];
    } else if (saved[at + 1] != '\n') {
      text += '\n';
    }
  }
  return text;
}

void write_file(const fs::path& path, std::string_view bytes) {
  std::error_code ignored;
  // A device, a pipe or a link is written through, not replaced.
  if (const auto status = fs::symlink_status(path, ignored);
      fs::exists(status) && !fs::is_regular_file(status)) {
    if (const int code = write_all(path, bytes)) fail("write", path, code);
    return;
  }
  const fs::path draft = fmt::format("{}.{:x}.tmp", path.string(), std::random_device()());
  int code = write_all(draft, bytes);
  if (code == 0 && std::rename(draft.c_str(), path.c_str()) != 0) code = errno;
  if (code != 0) {
    fs::remove(draft, ignored);
    fail("write", path, code);
  }
}

}  // namespace tilebook
