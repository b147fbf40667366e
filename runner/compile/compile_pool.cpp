#include "runner/compile/compile_pool.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <future>

#include "runner/compile/cache.hpp"
#include "runner/process/child.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

constexpr double kNoticeSeconds = 20;

// A compile may take this many times as long as the slowest of its source that succeeded, within these
// bounds. Until one has, nothing tells a stalled compiler from a large source, and the upper bound holds.
constexpr double kTimesTheSlowest = 20;
constexpr double kLeastSeconds = 60;
constexpr double kMostSeconds = 900;

enum class Request { version, trace, compile };

// What compilers, linkers and the C library say when something is not installed, has run out, or was killed.
constexpr std::string_view kSignsOfTheMachine[] = {"No such file or directory",
                                                   "file not found",
                                                   "open source file",
                                                   "cannot find -l",
                                                   "cannot find 'ld'",
                                                   "unable to find library",
                                                   "library not found",
                                                   "error while loading shared libraries",
                                                   "unable to execute command",
                                                   "cannot execute",
                                                   "ut of memory",
                                                   "memory exhausted",
                                                   "Cannot allocate memory",
                                                   "emory allocation fail",
                                                   "bad_alloc",
                                                   "Killed",
                                                   "due to signal",
                                                   "terminated with signal",
                                                   "Too many open files",
                                                   "Resource temporarily unavailable",
                                                   "Permission denied",
                                                   "Input/output error",
                                                   "Stale file handle",
                                                   "Read-only file system",
                                                   "File too large",
                                                   "No space left on device"};

double seconds_from_environment() {
  const char* setting = std::getenv("TILEBOOK_COMPILE_TIMEOUT");
  if (setting == nullptr || *setting == 0) return 0;
  const std::int64_t seconds = parse_integer(setting).value_or(0);
  if (seconds < 1)
    throw Error("TILEBOOK_COMPILE_TIMEOUT is " + quote(setting) + ", not a whole number of seconds");
  return static_cast<double>(seconds);
}

// Otherwise the binary would be kept under the key of other files than it was made from.
void require_unchanged(const std::vector<SourceTree::File>& files) {
  std::error_code missing;
  for (const SourceTree::File& file : files) {
    if ((std::filesystem::is_regular_file(file.path, missing) ? hash_of({read_file(file.path)}) : "") !=
        file.hash)
      throw Error(file.path + " changed while it was in use; run the command again");
  }
}

}  // namespace

// A helper process, which is started when it is needed, and watched while it works.
class CompileHelper {
 public:
  explicit CompileHelper(const std::atomic<bool>* stopping = nullptr) : stopping_(stopping) {}

  // `allowed` gives the limit in seconds, which may change meanwhile. Throws as Child::ask does.
  std::string ask(Request request, const CompileJob& job, const std::function<double()>& allowed) try {
    cancel_ = false;
    if (!child_) child_ = std::make_unique<Child>("compile", &cancel_);
    auto answer = std::async(std::launch::async, [&] { return child_->ask(to_wire(request, job)); });
    constexpr std::chrono::duration<double> kTick(0.05);
    bool named = false;
    // Ticks are counted in place of the clock, so that the time for which a job is suspended does not count.
    for (seconds_ = 0; answer.wait_for(kTick) != std::future_status::ready;) {
      seconds_ += kTick.count();
      const double limit = allowed();
      if (seconds_ > std::min(kNoticeSeconds, limit / 2) && !std::exchange(named, true)) {
        fmt::print(stderr, "{}: the compiler has run for {:.0f} s; it is stopped after {:.0f} s\n",
                   job.name.empty() ? job.compiler : job.name, seconds_, limit);
      }
      cancel_ = seconds_ > limit || (stopping_ != nullptr && *stopping_);
      if (seconds_ > limit) {
        throw ChildDied(
            fmt::format("did not finish in {:.0f} s; TILEBOOK_COMPILE_TIMEOUT sets that limit", limit), true,
            false, 0);
      }
    }
    return answer.get();
  } catch (...) {
    child_.reset();
    throw;
  }

  double seconds() const { return seconds_; }  // of the last request

 private:
  const std::atomic<bool>* stopping_;
  std::atomic<bool> cancel_{false};
  std::unique_ptr<Child> child_;
  double seconds_ = 0;
};

namespace {

std::string ask_once(Request request, const CompileJob& job) {
  const double fixed = seconds_from_environment();
  try {
    return CompileHelper().ask(request, job, [&] { return std::max(fixed, kLeastSeconds); });
  } catch (const ChildDied& death) {
    throw Error("the compiler " + job.compiler + " " + death.what());
  }
}

}  // namespace

double compile_seconds_allowed(double slowest) {
  return slowest > 0 ? std::clamp(kTimesTheSlowest * slowest, kLeastSeconds, kMostSeconds) : kMostSeconds;
}

CompilePool::CompilePool(int processes) : fixed_seconds_(seconds_from_environment()) {
  for (int i = 0; i < processes; ++i) threads_.emplace_back([this] { serve(); });
}

CompilePool::~CompilePool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void CompilePool::submit(const std::string& key, const CompileJob& job, Done done, bool later) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[key];
  if (entry.waiting.empty()) entry.job = job;
  entry.waiting.push_back(std::move(done));
  (later ? later_ : now_).push_back(key);
  wake_.notify_one();
}

const std::string& CompilePool::version(const std::string& compiler) {
  if (!versions_.contains(compiler))
    versions_.emplace(compiler, ask_once(Request::version, {.compiler = compiler}));
  return versions_.at(compiler);
}

// The cache keeps it too, because a sweep that resumes compiles only the variants that are left.
double& CompilePool::slowest_sibling(const CompileJob& job) {
  const auto [entry, added] = slowest_.try_emplace(job.siblings);
  if (const auto kept = added ? load_cached(hash_of({job.siblings})) : std::nullopt)
    entry->second = from_wire<double>(kept->bytes);
  return entry->second;
}

double CompilePool::seconds_allowed(const CompileJob& job) {
  const std::scoped_lock lock(mutex_);
  return fixed_seconds_ > 0 ? fixed_seconds_ : compile_seconds_allowed(slowest_sibling(job));
}

void CompilePool::note_seconds(const CompileJob& job, double seconds) {
  const std::scoped_lock lock(mutex_);
  double& slowest = slowest_sibling(job);
  if (seconds <= slowest) return;
  slowest = seconds;
  store_cached(hash_of({job.siblings}), {.bytes = to_wire(seconds)});
}

Binary CompilePool::compile(const std::string& key, const CompileJob& job, CompileHelper& helper) {
  if (auto cached = load_cached(key)) return *cached;
  ++compiled_;
  Binary binary;
  // A compiler that dies gets a second try: the cause may have been another program's use of memory.
  for (int attempt = 0; attempt == 0 || (attempt == 1 && binary.transient); ++attempt) {
    try {
      binary = from_wire<Binary>(helper.ask(Request::compile, job, [&] { return seconds_allowed(job); }));
    } catch (const ChildDied& death) {
      binary = {.transient = true, .log = std::string("error: the compiler ") + death.what()};
      if (death.timed_out) break;
    }
  }
  const auto says = [&](std::string_view sign) { return binary.log.find(sign) != std::string::npos; };
  binary.transient = binary.transient || (!binary.ok && std::ranges::any_of(kSignsOfTheMachine, says));
  if (binary.ok) note_seconds(job, std::max(helper.seconds(), 1.0));
  if (job.files) require_unchanged(*job.files);
  // Failures are not kept: what they lacked may be outside the key, such as a library.
  if (binary.ok) store_cached(key, binary);
  return binary;
}

void CompilePool::serve() {
  CompileHelper helper(&stopping_);
  std::unique_lock lock(mutex_);
  for (;;) {
    wake_.wait(lock, [&] { return stopping_ || !now_.empty() || !later_.empty(); });
    if (stopping_) return;
    std::deque<std::string>& queue = now_.empty() ? later_ : now_;
    const auto entry = entries_.find(queue.front());
    queue.pop_front();
    if (entry == entries_.end() || std::exchange(entry->second.started, true)) continue;

    lock.unlock();
    Binary binary;
    std::exception_ptr trouble;
    try {
      binary = compile(entry->first, entry->second.job, helper);
    } catch (...) {
      trouble = std::current_exception();
    }
    lock.lock();
    const std::vector<Done> waiting = std::move(entry->second.waiting);
    entries_.erase(entry);
    lock.unlock();
    for (const Done& done : waiting) done(binary, trouble);
    lock.lock();
  }
}

HeaderTrace trace_headers(const CompileJob& job) {
  return from_wire<HeaderTrace>(ask_once(Request::trace, job));
}

void serve_compiles() {
  // The worker that feeds the GPU comes first.
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 5);
  setenv("LANGUAGE", "en", 1);  // the compilers' messages are searched for English words
  serve_parent([](std::string_view message, Vitals& /*vitals*/) {
    WireReader reader(message);
    const auto request = reader.read<Request>();
    const auto job = reader.read<CompileJob>();
    const Compiler compiler = find_compiler(job.compiler);
    if (request == Request::version) return compiler.version();
    return request == Request::trace ? to_wire(compiler.trace(job)) : to_wire(compiler.compile(job));
  });
}

}  // namespace tilebook
