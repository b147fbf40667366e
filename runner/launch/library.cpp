#include "runner/launch/library.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <tilebook/error.hpp>
#include <utility>

#include "runner/launch/float_mode.hpp"

namespace tilebook {
namespace {

// An object that was linked with -ffast-math turns on flush-to-zero as it loads.
void* load(const std::string& path) {
  const DefaultFloatMode mode;
  return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
}

ino_t inode_of(int file) {
  struct stat status{};
  return fstat(file, &status) == 0 ? status.st_ino : 0;
}

// The loader takes a path that it has seen for the object that it loaded then, and descriptors' numbers come
// again. So the path also spells the file's inode, in binary digits that lead nowhere.
std::string unique_path(int file, ino_t inode) {
  std::string path = "/proc/self/fd/";
  for (; inode != 0; inode /= 2) path += inode % 2 != 0 ? "./" : "/";
  return path + std::to_string(file);
}

}  // namespace

Library Library::find(const std::vector<std::string>& names) {
  std::string reason;
  for (const std::string& name : names) {
    if (void* handle = load(name)) return {handle, -1};
    if (reason.empty()) reason = dlerror();
  }
  throw Error(reason);
}

std::optional<Library> Library::loaded(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) return Library(handle, -1);
  }
  return std::nullopt;
}

Library Library::from_bytes(std::string_view bytes) {
  Library library(nullptr, memfd_create("tilebook", MFD_CLOEXEC));
  library.inode_ = inode_of(library.file_);
  while (!bytes.empty()) {
    const ssize_t count = write(library.file_, bytes.data(), bytes.size());
    if (count <= 0) throw Error(std::string("cannot hold a binary in memory: ") + std::strerror(errno));
    bytes.remove_prefix(count);
  }
  const std::string path = unique_path(library.file_, library.inode_);
  library.handle_ = load(path);
  if (library.handle_ == nullptr) {
    std::string_view reason = dlerror();
    if (reason.starts_with(path + ": ")) reason.remove_prefix(path.size() + 2);
    throw Error("cannot load a binary: " + std::string(reason));
  }
  return library;
}

Library::Library(Library&& other) noexcept
    : handle_(std::exchange(other.handle_, nullptr)),
      file_(std::exchange(other.file_, -1)),
      inode_(other.inode_) {}

Library::~Library() {
  if (file_ < 0) return;
  // The program may have closed the descriptor, and have a file of its own under that number.
  if (inode_of(file_) == inode_) close(file_);
  const DefaultFloatMode mode;
  if (handle_ != nullptr) dlclose(handle_);
}

void* Library::symbol(const std::string& name) const {
  void* address = dlsym(handle_, name.c_str());
  if (address == nullptr) throw Error("a library lacks the function " + name);
  return address;
}

}  // namespace tilebook
