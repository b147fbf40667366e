// Uses the libraries from many threads at once. It and they are built with ThreadSanitizer, which fails the
// run if it sees a race. A GPU must be the mock, since every tensor is in the host's memory.
//
//     race_finder BOOK OP LARGEST_SHAPE DEVICE...
#include <tilebook/tilebook.h>

#include <algorithm>
#include <cstdio>
#include <future>
#include <latch>
#include <tilebook/launch.hpp>

#include "variants/core/shape.hpp"

namespace {

using namespace tilebook;
using Role = TensorSpec::Role;

constexpr int kThreads = 6;

// The tensors of some roles.
struct Zeros {
  Zeros(const Launcher& launcher, const Shape& shape, std::initializer_list<Role> roles)
      : specs(launcher.tensors(shape)) {
    for (const TensorSpec& spec : specs) {
      if (std::ranges::count(roles, spec.role) != 0)
        views.emplace_back(spec.name, memory.emplace_back(spec.bytes).data(), spec.dtype, spec.shape);
    }
  }

  std::vector<TensorSpec> specs;
  std::vector<std::vector<std::byte>> memory;
  std::vector<Tensor> views;
};

void launch_every_size(const Launcher& launcher, const Weights& weights, Shape shape) {
  std::vector<std::byte> workspace;
  for (; shape[0] > 0; shape[0] -= 1 + (shape[0] / 32)) {
    workspace.resize(launcher.workspace_bytes(shape));
    launcher.launch(shape, weights, Zeros(launcher, shape, {Role::input, Role::output}).views,
                    {workspace.data(), workspace.size()});
  }
}

// Between them the threads ask for more shapes than a table remembers, and half of them twice.
void guess(const Table& table, Shape shape, int thread) {
  constexpr std::int64_t kEach = 12000;
  for (shape[0] = 1 + (thread * kEach / 2); shape[0] <= (thread + 2) * kEach / 2; ++shape[0]) {
    if (!table.best(shape)) throw Error("there is no choice for " + format_shape(shape));
  }
}

void use_c_interface(const char* path, const char* op, const char* device, const Shape& shape) {
  tilebook_book* book = nullptr;
  tilebook_launcher* launcher = nullptr;
  tilebook_device first{.size = sizeof first};
  tilebook_tensor_spec spec{.size = sizeof spec};
  std::size_t bytes = 0;
  for (const tilebook_status status :
       {tilebook_local_device(0, &first), tilebook_book_open(path, &book),
        tilebook_launcher_open(book, op, device, nullptr, &launcher),
        tilebook_launcher_tensor(launcher, shape.data(), shape.size(), 0, &spec),
        tilebook_prepare(launcher, shape.data(), shape.size(), 1, &bytes)}) {
    if (status != TILEBOOK_OK) throw Error(tilebook_last_error());
  }
  tilebook_book_free(book);
  tilebook_launcher_free(launcher);
}

void crowd(const char* path, const char* op, const Shape& shape, const char* device) {
  const Launcher shared(Book::open(path), op, device);
  const Zeros plain(shared, shape, {Role::plain});
  const Weights weights = shared.pack(shape, plain.views);
  std::latch start(kThreads);
  const auto work = [&](int thread) {
    start.arrive_and_wait();
    if (thread % 2 == 0) launch_every_size(shared, weights, shape);  // nothing is loaded yet
    const Launcher newer(Book::open(path), op, device);
    launch_every_size(newer, newer.pack(shape, plain.views), shape);
    guess(shared.table(), shape, thread);
    use_c_interface(path, op, device, shape);
    launch_every_size(shared, weights, shape);
  };
  std::vector<std::future<void>> threads(kThreads);
  for (int thread = 0; thread < kThreads; ++thread)
    threads[thread] = std::async(std::launch::async, work, thread);
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 5) throw Error("usage: race_finder BOOK OP LARGEST_SHAPE DEVICE...");
  std::vector<std::future<void>> devices;
  for (int i = 4; i < argc; ++i)
    devices.push_back(std::async(std::launch::async, crowd, argv[1], argv[2], parse_shape(argv[3]), argv[i]));
  for (std::future<void>& device : devices) device.get();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "race_finder: %s\n", error.what());
  return 2;
}
