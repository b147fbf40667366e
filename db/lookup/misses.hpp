// The file that TILEBOOK_MISSES names: the shapes that had no exact answer, and how often each was asked for.
#pragma once

#include <string>
#include <vector>

#include "db/lookup/shape_cache.hpp"

namespace tilebook::detail {

struct Miss {
  std::int64_t count = 0;
  std::string op;
  Shape shape;
  std::string device;
  std::string layout;
  std::string cache;
};

/// The rows of such a file, the most frequent first, with repeated ones summed. `path` is for messages.
std::vector<Miss> parse_misses(std::string_view text, const std::string& path);

/// Counts one table's misses. They are added to the file every second, when this is destroyed, and at exit.
class MissLog {
 public:
  /// `key` has all but the count and the shape. Throws if the file cannot be written, or holds something
  /// else.
  MissLog(const std::string& path, Miss key, std::size_t rank);
  MissLog(const MissLog&) = delete;
  MissLog& operator=(const MissLog&) = delete;
  ~MissLog();

  void note(ShapeView shape, std::uint64_t hash) const noexcept;

  /// Keeps the counts for the next try if the file cannot be written.
  void flush() const noexcept;

 private:
  std::string path_;
  Miss key_;
  std::size_t rank_;
  ShapeSlots counts_;
  mutable std::atomic<bool> dirty_{false};
};

}  // namespace tilebook::detail
