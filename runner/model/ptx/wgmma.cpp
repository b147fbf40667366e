// wgmma with A in registers (PTX ISA 9.7.15). Each warp multiplies its own 16 rows, when it waits for them.
#include <deque>
#include <tilebook/ptx/wgmma.hpp>

#include "runner/model/ptx/descriptor.hpp"
#include "runner/model/ptx/fragments.hpp"

namespace tilebook::ptx {

using namespace model;

namespace {

struct Product {
  SharedMatrix b;
  unsigned n;
  i64 group;
  double a[16 * 16];
  float* sums[kWarpLanes];
};

struct Products : State {
  std::deque<Product> pending;
  i64 groups = 0;
  bool fenced = false;
};

// A thread that ends takes its accumulators with it.
struct Accumulators : State {
  explicit Accumulators(Thread& thread) : products(thread.warp.state<Products>()) {}
  void at_exit() override {
    if (!products.pending.empty()) fault("the thread ends without waiting for its wgmma");
  }

  const Products& products;
};

Thread& in_warpgroup(Thread& thread) {
  require_cc(thread, "wgmma", 90, 90);
  if ((thread.warp.index | 3) >= thread.block.warps.size()) fault("wgmma needs a whole warpgroup of 4 warps");
  return thread;
}

void finish(const Product& product, SharedMemory& shared) {
  const std::vector<u8> rows = product.b.finish_reading(shared);
  std::vector<double> b(std::size_t{16} * product.n);
  for (std::size_t i = 0; i < b.size(); ++i) {
    b[i % 16 * product.n + i / 16] = bf16_to_float(static_cast<u16>(rows[2 * i] | rows[2 * i + 1] << 8));
  }
  accumulate_fragments(product.a, b.data(), product.sums, product.n);
}

}  // namespace

void wgmma_fence() {
  Thread& thread = in_warpgroup(TB_CALLER());
  whole_warp_alike(thread, "wgmma.fence", 0, [&] { thread.warp.state<Products>().fenced = true; });
}

void wgmma_mma_async(float* d, int n, const u32 (&a)[4], u64 b) {
  Thread& thread = in_warpgroup(TB_CALLER());
  thread.state<Accumulators>();
  struct Operands {
    float* d;
    const u32* a;
    u64 b;
  } mine{d, a, b};
  whole_warp(thread, "wgmma.mma_async", mine, [&](Lanes<Operands> lanes) {
    auto& products = thread.warp.state<Products>();
    if (!products.fenced) fault("the first wgmma has no wgmma.fence before it");
    if (n % 8 != 0 || n > 256) fault("reserved value: wgmma has no shape with n = {}", n);
    Product product{SharedMatrix::for_wgmma(b, n, 32), static_cast<unsigned>(n), products.groups};
    for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
      if (lanes[lane].b != b) fault("wgmma has another descriptor in lane {}", lane);
      unpack_a_fragment(lane, lanes[lane].a, product.a);
      product.sums[lane] = lanes[lane].d;
    }
    product.b.start_reading(thread.block.shared, thread.site);
    products.pending.push_back(product);
  });
}

void wgmma_commit() {
  Thread& thread = in_warpgroup(TB_CALLER());
  whole_warp_alike(thread, "wgmma.commit_group", 0, [&] { ++thread.warp.state<Products>().groups; });
}

void wgmma_wait_group(int pending) {
  Thread& thread = in_warpgroup(TB_CALLER());
  whole_warp_alike(thread, "wgmma.wait_group", pending, [&] {
    auto& products = thread.warp.state<Products>();
    for (auto& queue = products.pending; !queue.empty() && queue.front().group + pending < products.groups;
         queue.pop_front()) {
      finish(queue.front(), thread.block.shared);
    }
  });
}

}  // namespace tilebook::ptx
