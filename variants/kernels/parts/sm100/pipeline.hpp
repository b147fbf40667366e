// The part that all Blackwell kernels share: a ring of stages in shared memory, which one thread fills by TMA
// and another multiplies into tensor memory. A block's tile is 128 rows of A by kTileN rows of each matrix B.
//
// The first warps are the epilogue's; the next two hold those threads.
#pragma once

#include <tilebook/ptx/sleep.hpp>
#include <tilebook/ptx/sync.hpp>
#include <tilebook/ptx/tma.hpp>

#include "../../layouts/blocked.hpp"
#include "descriptors.hpp"

namespace tilebook::sm100 {

constexpr int kTileM = 128;
constexpr int kSlabK = 256;           // a slab's rows are as wide as the 128-byte swizzle
constexpr int kSlabRow = kSlabK / 2;  // bytes
constexpr int kMmaK = 64;

// What a family may leave unsaid. It derives its configuration from this and from an output in outputs.hpp,
// and adds kTileN, kTileK, kStages and kColumns (of tensor memory).
struct Defaults {
  // "two" is an instruction for each matrix B, "collector" keeps A between them, and "merged" is one for
  // both.
  static constexpr Name kMma{"two"};
  static constexpr int kCtas = 1;     // blocks that share one MMA
  static constexpr int kCluster = 1;  // blocks in a cluster
  static constexpr int kSharing = 1;  // blocks whose stages one load may fill, or one MMA read
  static constexpr int kEpilogueWarps = 4;
};

// The thread sleeps, so that the epilogue's warps take no turns from the two threads that work.
TB_FN void wait(const u64& barrier, u32 parity) {
  constexpr u32 kNanoseconds = 10'000'000;
  while (!ptx::mbarrier_try_wait_for(shared_address(&barrier), parity, kNanoseconds)) {
  }
}

// A step's stage, and the parity of its round through the ring. Counting both spares a division.
template <int kStages>
struct RingPlace {
  u32 stage = 0, parity = 0;

  TB_FN void advance() {
    const bool wraps = stage == kStages - 1;
    stage = wraps ? 0 : stage + 1;
    parity ^= wraps ? 1 : 0;
  }
};

template <class Config>
class Pipeline {
 public:
  static constexpr int kMatrices = Config::kMatrices;
  static constexpr int kStages = Config::kStages;
  static constexpr int kCtas = Config::kCtas;
  static constexpr int kSlabs = Config::kTileK / kSlabK;  // in a stage
  static constexpr int kAtoms =
      Config::kScaling == ptx::Scaling::nvfp4 ? 4 : 2;  // in a slab, for one operand
  static constexpr int kScaleBytes = kAtoms * kAtomBytes;
  static constexpr int kThreads = (Config::kEpilogueWarps + 2) * 32;
  static constexpr bool kMerged = Config::kMma == "merged";

  // 256 of K. A tile of 64 rows still takes whole atoms of scales.
  struct Slab {
    u8 a[kTileM * kSlabRow];
    u8 b[kMatrices][Config::kTileN / kCtas * kSlabRow];
    u8 a_scales[kScaleBytes];
    u8 b_scales[kMatrices][kScaleBytes];
  };

  struct Barriers {
    u64 full[kStages], empty[kStages];
    u64 done;      // the accumulators are complete
    u64 partials;  // split-K: the other blocks' sums have come
    u32 tensor_memory;
  };

  // Every thread calls this first.
  __device__ explicit Pipeline(Barriers& barriers)
      : barriers_(barriers), warp_(__shfl_sync(~0U, threadIdx.x / 32, 0)) {
    if (warp_ == 0 && ptx::elect_one()) {
      for (int stage = 0; stage < kStages; ++stage) {
        ptx::mbarrier_init(shared_address(&barriers.full[stage]), 1);
        ptx::mbarrier_init(shared_address(&barriers.empty[stage]), Config::kSharing / kCtas);
      }
      ptx::mbarrier_init(shared_address(&barriers.done), 1);
      ptx::mbarrier_init(shared_address(&barriers.partials), 1);
      ptx::fence_mbarrier_init();
    }
    if constexpr (kCtas == 2) sync();  // a pair allocates together, so both must have started
    if (warp_ == 1) {
      ptx::tcgen05_alloc<kCtas>(shared_address(&barriers.tensor_memory), Config::kColumns);
      ptx::tcgen05_relinquish<kCtas>();
    }
    sync();
    tensor_memory_ = barriers.tensor_memory;
  }

  // Every thread calls this last. No block ends while another may still reach its memory.
  TB_FN void finish() const {
    sync();
    if (warp_ == 1) ptx::tcgen05_dealloc<kCtas>(tensor_memory_, Config::kColumns);
  }

  // A barrier for the whole cluster, which also orders tcgen05 instructions. It orders ordinary stores only
  // within a block, unless it `kReleases` them, which takes a fence that waits for every store to reach L2.
  template <bool kReleases = false>
  static TB_FN void sync() {
    __syncwarp();
    ptx::tcgen05_fence_before_sync();
    if constexpr (Config::kCluster > 1) {
      kReleases ? ptx::cluster_arrive() : ptx::cluster_arrive_relaxed();
      __syncthreads();
      ptx::cluster_wait();
    } else {
      __syncthreads();
    }
    ptx::tcgen05_fence_after_sync();
  }

  // A whole warp asks, and in two of them one thread hears yes.
  TB_FN bool is_loader() const { return warp_ == Config::kEpilogueWarps && ptx::elect_one(); }
  TB_FN bool is_multiplier() const { return warp_ == Config::kEpilogueWarps + 1 && ptx::elect_one(); }
  TB_FN bool is_epilogue() const { return warp_ < Config::kEpilogueWarps; }
  TB_FN int warp() const { return warp_; }
  TB_FN Barriers& barriers() const { return barriers_; }

  // Calls `copy(slab, index, barrier)` for each slab of a step, without waiting: its stage must be free.
  template <class Copy>
  TB_FN void fill(int step, u32 stage, Copy copy) const {
    const u32 barrier = shared_address(&barriers_.full[stage]);
    TB_UNROLL
    for (int i = 0; i < kSlabs; ++i) copy(slabs()[stage * kSlabs + i], step * kSlabs + i, barrier);
  }

  // The loader: fills each stage as it comes free. The even block of a pair counts the bytes of both, and
  // `rows` is how many rows of A come into a slab, in both together.
  template <class Copy>
  TB_FN void load(int steps, int rows, Copy copy) const {
    const u32 bytes = kSlabs * (kCtas * sizeof(Slab) - (kCtas * kTileM - rows) * kSlabRow);
    RingPlace<kStages> at;
    TB_NO_UNROLL
    for (int step = 0; step < steps; ++step, at.advance()) {
      if (step >= kStages) wait(barriers_.empty[at.stage], at.parity ^ 1);
      if (kCtas == 1 || ptx::cluster_rank() % 2 == 0)
        ptx::mbarrier_arrive_expect_tx(shared_address(&barriers_.full[at.stage]), bytes);
      fill(step, at.stage, copy);
    }
  }

  // The multiplier, of the even block in a pair. The tile starts at row `n` of B.
  TB_FN void multiply(int steps, int n) const {
    const u32 ring = descriptor_address(slabs());
    RingPlace<kStages> at;
    TB_NO_UNROLL
    for (int step = 0; step < steps; ++step, at.advance()) {
      const u32 start = ring + at.stage * kSlabs * kSlabUnits;
      wait(barriers_.full[at.stage], at.parity);
      ptx::tcgen05_fence_after_sync();
      TB_UNROLL
      for (int i = 0; i < kSlabs; ++i) copy_scales(start + i * kSlabUnits, i);
      TB_UNROLL
      for (int i = 0; i < kSlabs; ++i) multiply_slab(start + i * kSlabUnits, i, n, step > 0 || i > 0);
      // An arrival that nobody waits for could find its block gone.
      if (step + kStages < steps) commit<Config::kSharing>(barriers_.empty[at.stage]);
    }
    commit<kCtas>(barriers_.done);
  }

  // The epilogue: waits, and gives the address of this warp's 32 rows. The matrices' sums are kTileN columns
  // apart.
  TB_FN u32 await_sums() const {
    wait(barriers_.done, 0);
    __syncwarp();
    ptx::tcgen05_fence_after_sync();
    return tensor_memory_ + (warp_ % 4 * 32 << 16);
  }

 private:
  // Tensor memory holds the sums, then four columns for each atom of a stage: A's, then the matrices' by
  // turns.
  static constexpr int kScalesOfA = kMatrices * Config::kTileN;
  static constexpr int kScalesOfB = kScalesOfA + 4 * kSlabs * kAtoms;
  static_assert(kScalesOfB + 4 * kSlabs * kAtoms * kMatrices <= Config::kColumns,
                "the sums and scales must fit in the tensor memory");
  static_assert(sizeof(Slab) % 1024 == 0, "the swizzle repeats every 1024 bytes");
  static_assert(!kMerged || Config::kTileN == kAtomRows, "scales move in whole atoms");

  // The sizes of a slab and of its parts, and where those start in it, in the units of `descriptor_address`.
  static constexpr u32 kSlabUnits = sizeof(Slab) / 16;
  static constexpr u32 kMatrixUnits = sizeof(Slab::b[0]) / 16, kScaleUnits = kScaleBytes / 16;
  static constexpr u32 kB = sizeof(Slab::a) / 16, kAScales = kB + kMatrices * kMatrixUnits;
  static constexpr u32 kBScales = kAScales + kScaleUnits;

  static TB_FN Slab* slabs() { return reinterpret_cast<Slab*>(shared_memory()); }
  TB_FN u32 a_scales(int atom) const { return tensor_memory_ + kScalesOfA + 4 * atom; }
  TB_FN u32 b_scales(int atom, int matrix) const {
    return tensor_memory_ + kScalesOfB + 4 * (atom * kMatrices + matrix);
  }

  TB_FN void copy_scales(u32 slab, int i) const {
    TB_UNROLL
    for (int atom = 0; atom < kAtoms; ++atom) {
      const u32 from = slab + atom * kAtomBytes / 16;
      ptx::tcgen05_cp_32x128b_warpx4<kCtas>(a_scales(i * kAtoms + atom), atom_descriptor(from + kAScales));
      TB_UNROLL
      for (int matrix = 0; matrix < kMatrices; ++matrix) {
        ptx::tcgen05_cp_32x128b_warpx4<kCtas>(b_scales(i * kAtoms + atom, matrix),
                                              atom_descriptor(from + kBScales + matrix * kScaleUnits));
      }
    }
  }

  TB_FN void multiply_slab(u32 slab, int i, int n, bool accumulate) const {
    constexpr int kStepsPerAtom = kSlabK / kMmaK / kAtoms;
    constexpr int kWidth = kMerged ? kMatrices * Config::kTileN : Config::kTileN;
    constexpr bool kCollects = Config::kMma == "collector";
    constexpr auto kFirst = kCollects ? ptx::Collector::fill : ptx::Collector::discard;
    constexpr auto kSecond = kCollects ? ptx::Collector::lastuse : ptx::Collector::discard;
    const int half = n % kAtomRows / 32;  // a column of scales is for 32 rows
    TB_UNROLL
    for (int k = 0; k < kSlabK / kMmaK; ++k) {
      const int atom = i * kAtoms + k / kStepsPerAtom;
      const u32 from = slab + k * kMmaK / 2 / 16;
      const u32 instruction =
          instruction_descriptor(kCtas * kTileM, kWidth, Config::kScaling, k % kStepsPerAtom * 2);
      const u64 a = operand_descriptor(from);
      ptx::tcgen05_mma<kCtas, Config::kScaling, kFirst>(tensor_memory_, a, operand_descriptor(from + kB),
                                                        instruction, a_scales(atom), b_scales(atom, 0) + half,
                                                        accumulate || k > 0);
      if constexpr (kMatrices == 2 && !kMerged) {
        ptx::tcgen05_mma<kCtas, Config::kScaling, kSecond>(
            tensor_memory_ + kWidth, a, operand_descriptor(from + kB + kMatrixUnits), instruction,
            a_scales(atom), b_scales(atom, 1) + half, accumulate || k > 0);
      }
    }
  }

  // Arrives in this block alone, or in the whole cluster.
  template <int kBlocks>
  static TB_FN void commit(const u64& barrier) {
    if constexpr (kBlocks == 1) {
      ptx::tcgen05_commit<kCtas>(shared_address(&barrier));
    } else {
      static_assert(kBlocks == Config::kCluster, "a multicast reaches the whole cluster");
      ptx::tcgen05_commit_multicast<kCtas>(shared_address(&barrier), (1 << kBlocks) - 1);
    }
  }

  Barriers& barriers_;
  int warp_;
  u32 tensor_memory_;
};

}  // namespace tilebook::sm100
