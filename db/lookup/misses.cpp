#include "db/lookup/misses.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <tilebook/error.hpp>
#include <tuple>

#include "variants/core/fork.hpp"
#include "variants/core/text.hpp"

namespace tilebook::detail {
namespace {

constexpr std::string_view kHeader = "count\top\tshape\tdevice\tlayout\tcache";
constexpr off_t kLargestFile = 256 << 20;
constexpr int kShortWaitMs = 100;  // for the file's lock, where there will be another try
constexpr int kLastWaitMs = 2000;

// A log writes this many misses at once, and then only new shapes, until it has made the second number of
// writes.
constexpr int kEarlyMisses = 1024;
constexpr int kMostWrites = 4096;

constexpr int kSlotBits = 16;
constexpr std::size_t kSlots = std::size_t{1} << kSlotBits;
constexpr std::size_t kState = 0, kCount = 1, kShape = 2;  // a slot's words
constexpr std::uint64_t kEmpty = 0, kClaimed = 1, kReady = 2;

// A line without what an editor puts around it, and without the zeros that a machine's crash may leave.
std::string_view bare(std::string_view line) {
  if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  line.remove_prefix(std::min(line.find_first_not_of('\0'), line.size()));
  return trim(line);
}

std::string key_text(const Miss& miss) {
  return join(std::array{miss.op, format_shape(miss.shape), miss.device, miss.layout, miss.cache}, "\t");
}

std::string rows_of(const std::vector<Miss>& misses) {
  std::string text;
  for (const Miss& miss : misses) text += std::to_string(miss.count) + "\t" + key_text(miss) + "\n";
  return text;
}

std::optional<Miss> parse_row(std::string_view line) try {
  std::vector<std::string_view> fields = split(line, '\t');
  std::ranges::transform(fields, fields.begin(), trim);
  const std::int64_t count = parse_integer(fields.front()).value_or(0);
  if (fields.size() != 6 || count < 1) return std::nullopt;
  return Miss{count,
              std::string(fields[1]),
              parse_shape(fields[2]),
              std::string(fields[3]),
              std::string(fields[4]),
              std::string(fields[5])};
} catch (const Error&) {
  return std::nullopt;
}

// The file, under the lock by which processes share it. Only `compact` allocates or throws.
class LockedFile {
 public:
  LockedFile(const std::string& path, int wait_ms)
      : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666)),
        failure_(file_ < 0 ? std::strerror(errno) : lock_and_check(wait_ms)) {}
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;
  ~LockedFile() {
    if (file_ >= 0) close(file_);
  }

  /// Null while all is well.
  const char* failure() const { return failure_; }

  /// Adds all of these rows, or none.
  bool append(std::string_view rows) {
    const off_t before = size_;
    if (failure_ != nullptr) return false;
    if ((headed_ || put(kHeader)) && (last_ == '\n' || put("\n")) && put(rows)) return true;
    failure_ = std::strerror(errno);
    std::ignore = ftruncate(file_, before);
    return false;
  }

  /// Sums the rows in place. The text only shrinks, so a full disk is no danger, and it is padded with empty
  /// lines, so a process that ends before the truncation leaves no old rows.
  void compact(const std::string& path) const {
    std::string text(size_, '\0');
    if (pread(file_, text.data(), text.size(), 0) != size_) return;
    std::string others;
    const std::string rows = rows_of(parse_misses(text, path, &others));
    text = std::string(kHeader) + "\n" + rows + others;
    const off_t length = std::ssize(text);
    if (length > size_) return;
    text.resize(size_, '\n');
    if (pwrite(file_, text.data(), text.size(), 0) == size_) std::ignore = ftruncate(file_, length);
  }

 private:
  const char* lock_and_check(int wait_ms) {
    for (; flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; usleep(1000)) {
      if (wait_ms-- == 0) return "another process keeps it locked";
    }
    struct stat status{};
    if (fstat(file_, &status) != 0 || !S_ISREG(status.st_mode)) return "it is not a regular file";
    size_ = status.st_size;
    if (size_ == 0) return nullptr;
    std::array<char, 4096> block{};
    const ssize_t count = pread(file_, block.data(), block.size(), 0);
    if (count < 0 || pread(file_, &last_, 1, size_ - 1) < 0) return std::strerror(errno);
    const std::string_view start = bare({block.data(), static_cast<std::size_t>(count)});
    headed_ = start.starts_with(kHeader);
    // A crash in the first write leaves zeros, or a part of the header. Anything else is someone's own file.
    if (!headed_ && (count != size_ || !kHeader.starts_with(start)))
      return "it is not a file of missed shapes";
    if (!headed_) size_ = ftruncate(file_, 0) == 0 ? 0 : size_;
    return size_ > kLargestFile ? "it is larger than 256 MiB" : nullptr;
  }

  bool put(std::string_view text) {
    for (ssize_t count = 0; !text.empty(); text.remove_prefix(count)) {
      count = pwrite(file_, text.data(), text.size(), size_);
      if (count <= 0) return false;
      size_ += count;
      last_ = text[count - 1];
    }
    return true;
  }

  ForkGuard guard_;  // or a child would keep the lock through its copy of the descriptor
  int file_;
  off_t size_ = 0;
  bool headed_ = false;
  char last_ = '\n';
  const char* failure_;
};

}  // namespace

// Every live log. It is never destroyed, because its thread runs until the process ends.
class MissLog::Flusher {
 public:
  static void add(const MissLog* log) {
    with_logs([&](Logs& logs) { logs.push_back(log); });
  }

  static void remove(const MissLog* log) {
    with_logs([&](Logs& logs) { std::erase(logs, log); });
  }

  /// Starts this process's thread unless it has one. A forked child does not inherit its parent's.
  static void start() noexcept {
    static std::atomic<unsigned> started_in{~0U};
    if (started_in.load() == fork_generation() || started_in.exchange(fork_generation()) == fork_generation())
      return;
    const auto serve = [](void*) -> void* {
      while (true) {
        sleep(1);
        flush_all(kShortWaitMs);
      }
    };
    pthread_t thread{};
    if (pthread_create(&thread, nullptr, serve, nullptr) == 0) pthread_detach(thread);
  }

 private:
  using Logs = std::vector<const MissLog*>;

  Flusher() {
    std::atexit([] { flush_all(kLastWaitMs); });
  }

  static void with_logs(const std::function<void(Logs&)>& action) {
    const ForkGuard guard;
    static auto* const flusher = new Flusher;
    const std::scoped_lock lock(flusher->mutex_);
    action(flusher->logs_);
  }

  static void flush_all(int wait_ms) {
    with_logs([&](Logs& logs) {
      for (const MissLog* log : logs) log->flush_within(wait_ms);
    });
  }

  std::mutex mutex_;
  Logs logs_;
};

std::vector<Miss> sum_misses(const std::vector<Miss>& misses) {
  std::map<std::string, std::size_t> places;
  std::vector<Miss> sums;
  for (const Miss& miss : misses) {
    const auto [place, added] = places.try_emplace(key_text(miss), sums.size());
    if (added) {
      sums.push_back(miss);
    } else {
      std::int64_t& count = sums[place->second].count;
      count += std::min(miss.count, INT64_MAX - count);
    }
  }
  std::ranges::stable_sort(sums, std::greater(), &Miss::count);
  return sums;
}

std::vector<Miss> parse_misses(std::string_view text, const std::string& path, std::string* others) {
  std::vector<Miss> misses;
  bool headed = false;
  for (const std::string_view saved : split(text, '\n')) {
    const std::string_view line = bare(saved);
    headed = headed || line == kHeader;
    if (line.empty() || line == kHeader) continue;  // files may be joined end to end
    if (!headed) throw Error(path + " is not a file of missed shapes, as TILEBOOK_MISSES writes one");
    if (std::optional<Miss> miss = parse_row(line)) {
      misses.push_back(std::move(*miss));
    } else if (others != nullptr) {
      others->append(line).append("\n");
    }
  }
  return sum_misses(misses);
}

MissLog::MissLog(const std::string& path, Miss key, std::size_t rank)
    : key_(std::move(key)),
      row_end_("\t" + join(std::array{key_.device, key_.layout, key_.cache}, "\t") + "\n"),
      rank_(rank),
      bytes_((kSlots * (kShape + rank) + 1) * sizeof(std::uint64_t)) {
  std::error_code no_folder;
  path_ = std::filesystem::current_path(no_folder) / path;
  void* memory = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  shared_ = memory == MAP_FAILED ? nullptr : static_cast<std::uint64_t*>(memory);
  if (shared_ == nullptr) {
    complain(std::strerror(errno));
    return;
  }
  if (const LockedFile file(path_, kShortWaitMs); file.failure() != nullptr) complain(file.failure());
  Flusher::add(this);
  Flusher::start();
}

MissLog::~MissLog() {
  if (shared_ == nullptr) return;
  Flusher::remove(this);
  flush();
  munmap(shared_, bytes_);
}

std::atomic_ref<std::uint64_t> MissLog::word(std::size_t slot, std::size_t index) const noexcept {
  return std::atomic_ref(shared_[slot * (kShape + rank_) + index]);
}

void MissLog::complain(const char* cause) const noexcept {
  failing_.store(true);
  static std::atomic_flag said;
  if (!said.test_and_set())
    std::fprintf(stderr, "tilebook: cannot write %s, which TILEBOOK_MISSES names: %s\n", path_.c_str(),
                 cause);
}

void MissLog::note(ShapeView shape, std::uint64_t hash) const noexcept {
  // A shape that two threads add at once may get two slots, which the file sums.
  constexpr std::size_t kProbes = 64;
  for (std::size_t probe = 0; shared_ != nullptr && probe < kProbes; ++probe) {
    const std::size_t slot = ((hash >> (64 - kSlotBits)) + probe) % kSlots;
    std::uint64_t state = word(slot, kState).load();
    const bool is_new = state == kEmpty && word(slot, kState).compare_exchange_strong(state, kClaimed);
    if (is_new) {
      for (std::size_t dim = 0; dim < rank_; ++dim) word(slot, kShape + dim).store(shape[dim]);
      word(slot, kState).store(state = kReady);
    }
    bool holds = state == kReady;
    for (std::size_t dim = 0; holds && dim < rank_; ++dim)
      holds = word(slot, kShape + dim).load() == static_cast<std::uint64_t>(shape[dim]);
    if (!holds) continue;

    word(slot, kCount).fetch_add(1);
    if (writes_.load() < (is_new ? kMostWrites : kEarlyMisses) && !failing_.load()) {
      ++writes_;
      write_at_once(slot, shape);
    }
    if (word(kSlots, 0).load() == 0) word(kSlots, 0).store(1);
    Flusher::start();
    return;
  }
}

// A launch calls this, so it builds the row on the stack.
void MissLog::write_at_once(std::size_t slot, ShapeView shape) const noexcept {
  std::array<char, 21 * kMaxDims + 1> sizes{};
  for (int at = 0; const std::int64_t size : shape)
    at += std::snprintf(&sizes[at], sizes.size() - at, "x%lld", static_cast<long long>(size));
  LockedFile file(path_, kShortWaitMs);
  const unsigned long long count = word(slot, kCount).exchange(0);
  if (count == 0) return;
  std::array<char, 1024> row{};
  const int length = std::snprintf(row.data(), row.size(), "%llu\t%s\t%s%s", count, key_.op.c_str(),
                                   &sizes[1], row_end_.c_str());
  if (length < std::ssize(row) && file.append(row.data())) return;
  word(slot, kCount).fetch_add(count);
  if (file.failure() != nullptr) complain(file.failure());
}

void MissLog::flush() const noexcept { flush_within(kLastWaitMs); }

void MissLog::flush_within(int milliseconds) const noexcept try {
  if (shared_ == nullptr || word(kSlots, 0).load() == 0) return;
  // The counts are taken only under the lock, so that a process that ends while it waits loses none.
  LockedFile file(path_, milliseconds);
  if (file.failure() != nullptr) return complain(file.failure());
  word(kSlots, 0).store(0);
  std::vector<Miss> misses;
  std::vector<std::size_t> slots;
  for (std::size_t slot = 0; slot < kSlots; ++slot) {
    if (word(slot, kCount).load() == 0) continue;
    slots.push_back(slot);
    Miss& miss = misses.emplace_back(key_);
    for (std::size_t dim = 0; dim < rank_; ++dim)
      miss.shape.push_back(static_cast<std::int64_t>(word(slot, kShape + dim).load()));
  }
  for (std::size_t i = 0; i < slots.size(); ++i)
    misses[i].count = static_cast<std::int64_t>(word(slots[i], kCount).exchange(0));
  // A file system may have no locks, and then another process may have taken a count meanwhile.
  std::vector<Miss> taken = misses;
  std::erase_if(taken, [](const Miss& miss) { return miss.count == 0; });
  if (!file.append(rows_of(taken))) {
    for (std::size_t i = 0; i < slots.size(); ++i) word(slots[i], kCount).fetch_add(misses[i].count);
    word(kSlots, 0).store(1);
    return complain(file.failure());
  }
  failing_.store(false);
  file.compact(path_);
} catch (const std::exception& error) {
  complain(error.what());
}

}  // namespace tilebook::detail
