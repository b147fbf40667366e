#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilebook {

/// A shared object. Loading or unloading one leaves the floating-point mode as it was.
class Library {
 public:
  /// The first of these names that loads. It stays loaded for good, as drivers expect.
  static Library find(const std::vector<std::string>& names);

  /// The first of these that the process has loaded already, if any.
  static std::optional<Library> loaded(const std::vector<std::string>& names);

  /// One that is held in memory. It is unloaded with this object.
  static Library from_bytes(std::string_view bytes);

  Library(Library&& other) noexcept;
  Library& operator=(Library&&) = delete;
  ~Library();

  void* symbol(const std::string& name) const;

  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(symbol(name));
  }

 private:
  Library(void* handle, int file) : handle_(handle), file_(file) {}

  void* handle_;
  int file_;
  ino_t inode_ = 0;
};

}  // namespace tilebook
