// Split-K within a cluster. Every block sums part of K for the same tile and owns some of the tile's columns.
// It sends the other columns to their owners' shared memory, and adds what it gets in a fixed order.
#pragma once

#include "epilogue.hpp"

namespace tilebook::sm100 {

template <class Config>
class SplitK {
 public:
  // Shares out `steps` in all, at least one to each block.
  __device__ explicit SplitK(int steps) : rank_(ptx::cluster_rank()), steps_(steps) {}

  TB_FN int steps() const { return first_step(rank_ + 1) - first_step(rank_); }
  TB_FN int first_slab() const { return first_step(rank_) * Pipeline<Config>::kSlabs; }

  // Every thread calls this, in place of `store_tile`.
  TB_FN void reduce(const Pipeline<Config>& pipeline, const Tile& tile) const {
    const u32 address = pipeline.is_epilogue() ? pipeline.await_sums() : 0;
    pipeline.template sync<true>();  // now no block's MMAs read its stages, which become its inbox
    const int rows = smaller(tile.rows - tile.m, kTileM);
    if (pipeline.warp() * 32 >= rows) return;
    const u64& arrived = pipeline.barriers().partials;
    if (threadIdx.x == 0)
      ptx::mbarrier_arrive_expect_tx(shared_address(&arrived), sizeof(Inbox) / kTileM * rows);
    __syncwarp();
    for (int hop = 1; hop < kBlocks; ++hop)
      send(address, hop, static_cast<int>(threadIdx.x) < rows, shared_address(&arrived));
    wait(arrived, 0);
    __syncwarp();
    TB_UNROLL
    for (int column = 0; column < kOwned; column += kPiece) {
      float sums[kMatrices][kPiece];
      read_rows<Config>(sums, address + rank_ * kOwned + column);
      add_inbox(sums, column);
      store_row<false, Config>(tile, sums, rank_ * kOwned + column);
    }
  }

 private:
  static constexpr int kBlocks = Config::kCluster;
  static constexpr int kMatrices = Config::kMatrices;
  static constexpr int kOwned = Config::kTileN / kBlocks;
  static constexpr int kPiece = smaller(kOwned, 32);

  using Inbox = float4[kBlocks - 1][kMatrices][kOwned / 4][kTileM];
  static_assert(sizeof(Inbox) <=
                    Config::kStages * Pipeline<Config>::kSlabs * sizeof(typename Pipeline<Config>::Slab),
                "the inbox must fit in the stages");
  static_assert(Config::kEpilogueWarps == 4, "a thread has one row");

  static TB_FN float4& slot(int hop, int matrix, int column) {
    return (*reinterpret_cast<Inbox*>(shared_memory()))[hop - 1][matrix][column / 4][threadIdx.x];
  }

  TB_FN int first_step(int rank) const { return steps_ * rank / kBlocks; }

  TB_FN void send(u32 address, int hop, bool has_row, u32 barrier) const {
    const int owner = (rank_ + hop) % kBlocks;
    TB_UNROLL
    for (int column = 0; column < kOwned; column += kPiece) {
      float sums[kMatrices][kPiece];
      read_rows<Config>(sums, address + owner * kOwned + column);
      TB_UNROLL
      for (int i = 0; i < kMatrices * kPiece; i += 4) {
        const float* four = &sums[i / kPiece][i % kPiece];
        const u32 target = ptx::mapa(shared_address(&slot(hop, i / kPiece, column + i % kPiece)), owner);
        if (has_row)
          ptx::st_async_v4(target, make_float4(four[0], four[1], four[2], four[3]),
                           ptx::mapa(barrier, owner));
      }
      __syncwarp();
    }
  }

  static TB_FN void add_inbox(float (&sums)[kMatrices][kPiece], int column) {
    for (int hop = 1; hop < kBlocks; ++hop) {
      TB_UNROLL
      for (int i = 0; i < kMatrices * kPiece; i += 4) {
        float* four = &sums[i / kPiece][i % kPiece];
        const float4 other = slot(hop, i / kPiece, column + i % kPiece);
        four[0] += other.x;
        four[1] += other.y;
        four[2] += other.z;
        four[3] += other.w;
      }
    }
  }

  int rank_;
  int steps_;
};

}  // namespace tilebook::sm100
