#include "db/lookup/misses.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <thread>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook::detail {
namespace {

constexpr std::string_view kHeader = "count\top\tshape\tdevice\tlayout\tcache";
constexpr std::size_t kLargestFile = 256 << 20;

std::string key_text(const Miss& miss) {
  return join(std::array{miss.op, format_shape(miss.shape), miss.device, miss.layout, miss.cache}, "\t");
}

std::vector<Miss> summed(const std::vector<Miss>& misses) {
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

// Many processes may share the file, so it is read and rewritten under a lock.
void add_to_file(const std::string& path, std::vector<Miss> misses) {
  const auto check = [&](bool done) {
    if (!done) throw Error("cannot write " + path + ", which TILEBOOK_MISSES names: " + std::strerror(errno));
  };
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  check(file >= 0);
  const std::unique_ptr<const int, void (*)(const int*)> closer(&file, [](const int* open) { close(*open); });
  flock(file, LOCK_EX);
  const off_t size = lseek(file, 0, SEEK_END);
  check(size >= 0);
  if (static_cast<std::size_t>(size) > kLargestFile)
    throw Error(path + " is too large to be a file of missed shapes");
  std::string text(size, '\0');
  check(pread(file, text.data(), text.size(), 0) == size);
  const std::vector<Miss> known = parse_misses(text, path);
  if (misses.empty()) return;

  misses.insert(misses.begin(), known.begin(), known.end());
  text = std::string(kHeader) + "\n";
  for (const Miss& miss : summed(misses)) text += std::to_string(miss.count) + "\t" + key_text(miss) + "\n";
  const auto length = static_cast<off_t>(text.size());
  errno = posix_fallocate(file, 0, length);  // a full disk then fails before a byte is changed
  check(errno != ENOSPC && errno != EDQUOT);
  check(pwrite(file, text.data(), text.size(), 0) == length && ftruncate(file, length) == 0);
}

// Every live log. It is never destroyed, because its thread runs until the process ends.
class Flusher {
 public:
  static Flusher& instance() {
    static auto* const flusher = new Flusher;
    return *flusher;
  }

  void add(const MissLog* log) {
    const std::scoped_lock lock(mutex_);
    logs_.push_back(log);
  }

  void remove(const MissLog* log) {
    const std::scoped_lock lock(mutex_);
    log->flush();
    std::erase(logs_, log);
  }

 private:
  Flusher() {
    std::atexit([] { instance().lock_and_flush(); });
    // A child must inherit neither a held lock nor counts that its parent will write too.
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().lock_and_flush().release(); }, unlock, unlock);
    std::thread([] {
      while (true) {
        sleep(1);
        instance().lock_and_flush();
      }
    }).detach();
  }

  std::unique_lock<std::mutex> lock_and_flush() {
    std::unique_lock lock(mutex_);
    for (const MissLog* log : logs_) log->flush();
    return lock;
  }

  std::mutex mutex_;
  std::vector<const MissLog*> logs_;
};

}  // namespace

std::vector<Miss> parse_misses(std::string_view text, const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::vector<Miss> misses;
  bool headed = false;
  int number = 0;
  for (std::string_view line : split(text, '\n')) {
    ++number;
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    line = trim(line);
    headed = headed || line == kHeader;
    if (line.empty() || line == kHeader) continue;  // files may be joined end to end
    if (!headed) throw Error(path + " is not a file of missed shapes, as TILEBOOK_MISSES writes one");
    std::vector<std::string_view> fields = split(line, '\t');
    std::ranges::transform(fields, fields.begin(), trim);
    try {
      const std::int64_t count = parse_integer(fields.front()).value_or(0);
      if (fields.size() != 6 || count < 1)
        throw Error("a row has a count, op, shape, device, layout and cache, parted by tabs");
      misses.push_back({count, std::string(fields[1]), parse_shape(fields[2]), std::string(fields[3]),
                        std::string(fields[4]), std::string(fields[5])});
    } catch (const Error& error) {
      throw Error(path + ":" + std::to_string(number) + ": " + error.what());
    }
  }
  return summed(misses);
}

MissLog::MissLog(const std::string& path, Miss key, std::size_t rank)
    : path_(std::filesystem::absolute(path)), key_(std::move(key)), rank_(rank), counts_(rank, 16) {
  add_to_file(path_, {});
  Flusher::instance().add(this);
}

MissLog::~MissLog() { Flusher::instance().remove(this); }

void MissLog::note(ShapeView shape, std::uint64_t hash) const noexcept {
  // A shape that two threads add at once may get two slots, which the file sums.
  constexpr std::size_t kProbes = 64;
  for (std::size_t slot = counts_.home(hash); slot < counts_.home(hash) + kProbes; ++slot) {
    const std::uint64_t version = counts_.version(slot).load(std::memory_order_acquire);
    if (version == 2 && counts_.holds(slot, shape)) {
      counts_.value(slot).fetch_add(1);
    } else if (version != 0 || !counts_.write(slot, 0, shape, 1)) {
      continue;
    }
    if (!dirty_.load()) dirty_.store(true);
    return;
  }
}

void MissLog::flush() const noexcept {
  if (!dirty_.exchange(false)) return;
  try {
    std::vector<Miss> misses;
    std::vector<std::pair<std::size_t, std::uint64_t>> taken;
    for (std::size_t slot = 0; slot < counts_.size(); ++slot) {
      const std::uint64_t count = counts_.version(slot).load() == 2 ? counts_.value(slot).load() : 0;
      if (count == 0) continue;
      taken.emplace_back(slot, count);
      Miss& miss = misses.emplace_back(key_);
      miss.count = static_cast<std::int64_t>(count);
      for (std::size_t dim = 0; dim < rank_; ++dim)
        miss.shape.push_back(static_cast<std::int64_t>(counts_.extent(slot, dim).load()));
    }
    add_to_file(path_, std::move(misses));
    for (const auto& [slot, count] : taken) counts_.value(slot).fetch_sub(count);
  } catch (const std::exception& error) {
    static std::atomic_flag said;
    if (!said.test_and_set()) std::fprintf(stderr, "tilebook: %s\n", error.what());
    dirty_.store(true);
  }
}

}  // namespace tilebook::detail
