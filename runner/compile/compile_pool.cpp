#include "runner/compile/compile_pool.hpp"

#include <sys/resource.h>

#include "runner/compile/cache.hpp"
#include "runner/process/child.hpp"
#include "variants/files.hpp"
#include "variants/hash.hpp"

namespace tilebook {
namespace {

constexpr double kCompileSeconds = 900;

enum class Request { version, trace, compile };

std::string ask_once(Request request, const CompileJob& job) {
  try {
    return Child("compile").ask(to_wire(request, job));
  } catch (const ChildDied& death) {
    throw Error("the compiler " + job.compiler + " " + death.what());
  }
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

CompilePool::CompilePool(int processes) {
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

Binary CompilePool::compile(const std::string& key, const CompileJob& job, std::unique_ptr<Child>& child) {
  if (auto cached = load_cached(key)) return *cached;
  ++compiled_;
  Binary binary;
  // A compiler that dies gets a second try: the cause may have been another program's use of memory.
  for (int attempt = 0; attempt == 0 || (attempt == 1 && binary.transient); ++attempt) {
    if (!child) child = std::make_unique<Child>("compile", &stopping_);
    try {
      binary = from_wire<Binary>(child->ask(to_wire(Request::compile, job)));
    } catch (const ChildDied& death) {
      child.reset();
      binary = {.transient = !death.timed_out, .log = std::string("error: the compiler ") + death.what()};
    }
  }
  if (job.files) require_unchanged(*job.files);
  // Failures are not kept: what they lacked may be outside the key, such as a library.
  if (binary.ok) store_cached(key, binary);
  return binary;
}

void CompilePool::serve() {
  std::unique_ptr<Child> child;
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
      binary = compile(entry->first, entry->second.job, child);
    } catch (...) {
      trouble = std::current_exception();
      child.reset();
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
  serve_parent([](std::string_view message, Vitals& vitals) {
    WireReader reader(message);
    const auto request = reader.read<Request>();
    const auto job = reader.read<CompileJob>();
    vitals.allow(kCompileSeconds);
    const Compiler compiler = find_compiler(job.compiler);
    if (request == Request::version) return compiler.version();
    return request == Request::trace ? to_wire(compiler.trace(job)) : to_wire(compiler.compile(job));
  });
}

}  // namespace tilebook
