#include "runner/launch/library.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <tilebook/error.hpp>
#include <utility>

namespace tilebook {
namespace {

std::string path_of(int file) { return "/proc/self/fd/" + std::to_string(file); }

}  // namespace

Library Library::find(const std::vector<std::string>& names) {
  std::string reason;
  for (const std::string& name : names) {
    if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return {handle, -1};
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
  while (!bytes.empty()) {
    const ssize_t count = write(library.file_, bytes.data(), bytes.size());
    if (count <= 0) throw Error(std::string("cannot hold a binary in memory: ") + std::strerror(errno));
    bytes.remove_prefix(count);
  }
  library.handle_ = dlopen(path_of(library.file_).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library.handle_ == nullptr) throw Error(std::string("cannot load a binary: ") + dlerror());
  return library;
}

Library::Library(Library&& other) noexcept
    : handle_(std::exchange(other.handle_, nullptr)), file_(std::exchange(other.file_, -1)) {}

Library::~Library() {
  if (file_ < 0) return;
  if (handle_ != nullptr) dlclose(handle_);
  // The loader knows objects by path. If this one cannot be unloaded, its number must never name another.
  if (void* still = dlopen(path_of(file_).c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    dlclose(still);
  } else {
    close(file_);
  }
}

void* Library::symbol(const std::string& name) const {
  void* address = dlsym(handle_, name.c_str());
  if (address == nullptr) throw Error("a library lacks the function " + name);
  return address;
}

}  // namespace tilebook
