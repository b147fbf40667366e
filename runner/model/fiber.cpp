#include "runner/model/fiber.hpp"

#include <sys/mman.h>

#include <boost/context/fiber.hpp>
#include <exception>
#include <tilebook/error.hpp>

namespace tilebook::model {
namespace {

namespace context = boost::context;

// Odd in cache lines, so that the tops of a warp's stacks do not all fall in one cache set.
constexpr std::size_t kStride = StackPool::kBytes + 17 * 64;
constexpr std::size_t kStacksPerSlab = 256;

// Hands Boost a stack that the Fiber owns.
struct LentStack {
  std::byte* bottom;

  context::stack_context allocate() const {
    context::stack_context stack;
    stack.size = StackPool::kBytes;
    stack.sp = bottom + StackPool::kBytes;
    return stack;
  }
  void deallocate(context::stack_context& /*stack*/) const {}
};

}  // namespace

StackPool::~StackPool() {
  for (void* slab : slabs_) munmap(slab, kStride * kStacksPerSlab);
}

// There are no guard pages: a chip's worth of them is more mappings than Linux allows. Threads check their
// depth.
std::byte* StackPool::take() {
  if (free_.empty()) {
    void* slab = mmap(nullptr, kStride * kStacksPerSlab, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (slab == MAP_FAILED)
      throw Error("the instruction model has no memory left for the stacks of its threads");
    madvise(slab, kStride * kStacksPerSlab, MADV_NOHUGEPAGE);
    slabs_.push_back(slab);
    for (std::size_t i = 0; i < kStacksPerSlab; ++i)
      free_.push_back(static_cast<std::byte*>(slab) + i * kStride);
  }
  std::byte* stack = free_.back();
  free_.pop_back();
  return stack;
}

struct Fiber::Context {
  std::exception_ptr failure;
  context::fiber caller;
  context::fiber self;
};

Fiber::Fiber(StackPool& pool, std::function<void()> body)
    : pool_(pool), stack_(pool.take()), context_(std::make_unique<Context>()) {
  const auto enter = [&state = *context_, run = std::move(body)](context::fiber&& caller) {
    state.caller = std::move(caller);
    try {
      run();
    } catch (const std::exception&) {
      state.failure = std::current_exception();
    }
    return std::move(state.caller);
  };
  context_->self = context::fiber(std::allocator_arg, LentStack{stack_}, enter);
}

Fiber::~Fiber() {
  context_.reset();
  pool_.give_back(stack_);
}

bool Fiber::resume() {
  context_->self = std::move(context_->self).resume();
  if (context_->failure) std::rethrow_exception(context_->failure);
  return !context_->self;
}

void Fiber::suspend() { context_->caller = std::move(context_->caller).resume(); }

}  // namespace tilebook::model
