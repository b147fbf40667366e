// wgmma with A in registers (PTX ISA 9.7.15). Each warp multiplies its own 16 rows, when it waits for them.
#include <algorithm>
#include <array>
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
  Widen widen;  // null for integers
  std::array<std::array<u32, 4>, kWarpLanes> a;
  std::array<void*, kWarpLanes> sums;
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

void add_floats(const Product& product, const std::vector<u8>& rows) {
  double a[16 * 16];
  float* sums[kWarpLanes];
  for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
    unpack_a_fragment(lane, product.a[lane].data(), product.widen, a);
    sums[lane] = static_cast<float*>(product.sums[lane]);
  }
  std::vector<double> b(std::size_t{16} * product.n);
  for (std::size_t i = 0; i < b.size(); ++i) {
    b[i % 16 * product.n + i / 16] = product.widen(static_cast<u16>(rows[2 * i] | rows[2 * i + 1] << 8));
  }
  accumulate_fragments(a, b.data(), sums, product.n);
}

// A register has four bytes where it would have two 16-bit values. Sums wrap.
void add_integers(const Product& product, const std::vector<u8>& rows) {
  u8 a[16][32];
  for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
    for (unsigned i = 0; i < 16; ++i) {
      a[lane / 4 + i / 4 % 2 * 8][lane % 4 * 4 + i / 8 * 16 + i % 4] =
          static_cast<u8>(product.a[lane][i / 4] >> i % 4 * 8);
    }
  }
  for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
    for (unsigned i = 0; i < product.n / 2; ++i) {
      const unsigned index = accumulator_index(lane, i, product.n);
      int sum = 0;
      for (unsigned k = 0; k < 32; ++k)
        sum += a[index / product.n][k] * static_cast<i8>(rows[index % product.n * 32 + k]);
      static_cast<u32*>(product.sums[lane])[i] += static_cast<u32>(sum);
    }
  }
}

void start(Thread& thread, void* d, int n, const u32 (&a)[4], u64 b, Widen widen) {
  in_warpgroup(thread).state<Accumulators>();
  struct Operands {
    void* d;
    const u32* a;
    u64 b;
  } mine{d, a, b};
  whole_warp(thread, "wgmma.mma_async", mine, [&](Lanes<Operands> lanes) {
    auto& products = thread.warp.state<Products>();
    if (!products.fenced) fault("the first wgmma has no wgmma.fence before it");
    if (n % 8 != 0 || n > 256) fault("reserved value: wgmma has no shape with n = {}", n);
    Product product{SharedMatrix::for_wgmma(b, n, 32), static_cast<unsigned>(n), products.groups, widen};
    for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
      if (lanes[lane].b != b) fault("wgmma has another descriptor in lane {}", lane);
      std::copy_n(lanes[lane].a, 4, product.a[lane].begin());
      product.sums[lane] = lanes[lane].d;
    }
    product.b.start_reading(thread.block.shared, thread.site);
    products.pending.push_back(product);
  });
}

}  // namespace

void wgmma_fence() {
  Thread& thread = in_warpgroup(TB_CALLER());
  whole_warp_alike(thread, "wgmma.fence", 0, [&] { thread.warp.state<Products>().fenced = true; });
}

void wgmma_mma_async(float* d, int n, const u32 (&a)[4], u64 b) {
  start(TB_CALLER(), d, n, a, b, bf16_to_float);
}

void wgmma_mma_async_f16(float* d, int n, const u32 (&a)[4], u64 b) {
  start(TB_CALLER(), d, n, a, b, f16_to_float);
}

void wgmma_mma_async_bytes(int* d, int n, const u32 (&a)[4], u64 b) {
  start(TB_CALLER(), d, n, a, b, nullptr);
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
      const Product& product = queue.front();
      (product.widen == nullptr ? add_integers : add_floats)(product,
                                                             product.b.finish_reading(thread.block.shared));
    }
  });
}

}  // namespace tilebook::ptx
