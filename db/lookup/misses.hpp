// The file that TILEBOOK_MISSES names: the shapes that had no exact answer, and how often each was asked for.
#pragma once

#include <string>
#include <vector>

#include "db/lookup/shape_cache.hpp"

namespace tilebook::detail {

struct Miss {
  std::int64_t count = 0;
  std::string op;  // as an OpName writes it, with the traits and the inputs
  Shape shape;
  std::string device;
  std::string layout;
  std::string cache;
};

/// The most frequent first, with repeated ones summed.
std::vector<Miss> sum_misses(const std::vector<Miss>& misses);

/// The summed rows of such a file, in the form that the library writes. Other lines are added to `others`, if
/// it is given. Throws if the text starts with anything but the header; `path` is for that message.
std::vector<Miss> parse_misses(std::string_view text, const std::string& path, std::string* others = nullptr);

/// Counts one table's misses. They are added to the file every second, when this is destroyed, and at exit.
/// Forked children share the counts, so any of them or the parent may write them. A process may also end with
/// no warning, so the first misses and the first few thousand shapes are written at once.
class MissLog {
 public:
  /// `key` has all but the count and the shape. It is only a log, so a file that cannot be written, or that
  /// holds something else, costs a line on standard error and nothing more.
  MissLog(const std::string& path, Miss key, std::size_t rank);
  MissLog(const MissLog&) = delete;
  MissLog& operator=(const MissLog&) = delete;
  ~MissLog();

  void note(ShapeView shape, std::uint64_t hash) const noexcept;

  /// Keeps the counts for the next try if the file cannot be written.
  void flush() const noexcept;

 private:
  class Flusher;

  /// A slot's words are its state, its unwritten count, and its shape.
  std::atomic_ref<std::uint64_t> word(std::size_t slot, std::size_t index) const noexcept;
  void write_at_once(std::size_t slot, ShapeView shape) const noexcept;
  void flush_within(int milliseconds) const noexcept;
  void complain(const char* cause) const noexcept;

  std::string path_;
  Miss key_;
  std::string row_end_;  // the columns after the shape
  std::size_t rank_;
  std::size_t bytes_;
  std::uint64_t* shared_;  // the slots, then whether the file is behind them; null if memory ran out
  mutable std::atomic<int> writes_{0};  // by `note`
  mutable std::atomic<bool> failing_{false};
};

}  // namespace tilebook::detail
