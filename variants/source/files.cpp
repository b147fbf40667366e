#include "variants/source/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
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

std::string from_utf16(std::string bytes, const fs::path& path) {
  std::string text(2 * bytes.size(), '\0');
  char *from = bytes.data(), *to = text.data();
  std::size_t unread = bytes.size(), room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) {
    throw Error(fmt::format("{} begins as UTF-16, but byte {} is not; save it as UTF-8", path.string(),
                            bytes.size() - unread + 1));
  }
  text.resize(text.size() - room);
  return text;
}

/// Writes to a descriptor, which may be that of a failed `open`, and closes it. Gives 0, or the error number.
int write_and_close(int file, std::string_view bytes) {
  if (file < 0) return errno;
  int code = 0;
  while (code == 0 && !bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count >= 0) bytes.remove_prefix(count);
    if (count < 0 && errno != EINTR) code = errno;
  }
  return close(file) != 0 && code == 0 ? errno : code;
}

/// The name that `path` has once its links are followed. There is none for a link such as /dev/stdout, which
/// stands for a file that is open: whoever holds that file would not see another put in its place.
std::optional<fs::path> final_name(fs::path path) {
  constexpr int kMostLinks = 40;  // as in Linux, which then reports the loop when the path is opened
  std::error_code ignored;
  for (int links = 0; fs::is_symlink(path, ignored); ++links) {
    const fs::path folder = fs::canonical(fs::absolute(path).parent_path(), ignored);
    if (links == kMostLinks || folder.string().starts_with("/proc/")) return {};
    path = folder / fs::read_symlink(path, ignored);
  }
  return path;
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
  if (saved.starts_with("\xFF\xFE") || saved.starts_with("\xFE\xFF"))
    saved = from_utf16(std::move(saved), path);
  std::string_view rest = saved;
  if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
  std::string text;
  text.reserve(rest.size());
  for (std::size_t end = 0; (end = rest.find('\r')) != std::string_view::npos; rest.remove_prefix(end + 1)) {
    text += rest.substr(0, end);
    if (!rest.substr(end + 1).starts_with('\n')) text += '\n';
  }
  text += rest;
  return text;
}

void write_file(const fs::path& path, std::string_view bytes) {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_CLOEXEC;
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  const std::optional<fs::path> name = final_name(path);
  // A device or a pipe is written through, not replaced.
  if (!name || (exists && !S_ISREG(old.st_mode))) {
    if (const int code = write_and_close(open(path.c_str(), kFlags | O_TRUNC, 0666), bytes))
      fail("write", path, code);
    return;
  }
  const fs::path draft = fmt::format("{}.{:x}.tmp", name->string(), std::random_device()());
  const int file = open(draft.c_str(), kFlags | O_EXCL, exists ? 0600 : 0666);
  if (file < 0) fail("write", path, errno);
  if (exists) {
    // Only root may keep another's ownership. Rights that were meant for one group must not pass to another.
    const bool same_group = fchown(file, old.st_uid, old.st_gid) == 0 || fchown(file, -1, old.st_gid) == 0;
    fchmod(file, same_group ? old.st_mode & 0777 : (old.st_mode & 0707) | (old.st_mode & 07) << 3);
  }
  int code = write_and_close(file, bytes);
  if (code == 0 && std::rename(draft.c_str(), name->c_str()) != 0) code = errno;
  if (code != 0) {
    unlink(draft.c_str());
    fail("write", path, code);
  }
}

}  // namespace tilebook
