// A host step that launches a CUTLASS kernel. The axes are its template arguments.
#include <cutlass/gemm/device/gemm.h>

#include <stdexcept>

using cutlass::half_t;
using cutlass::gemm::GemmShape;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using BlockTile = GemmShape<TILE_M, TILE_N, TILE_K>;
using WarpTile = GemmShape<TILE_M / 2, (TILE_N == 64 ? 32 : 64), TILE_K>;  // for four warps, or eight
using Instruction = GemmShape<16, 8, 16>;
using Epilogue = cutlass::epilogue::thread::LinearCombination<half_t, 8, float, float>;
using TileOrder = cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>;

// The op's b is N by K and row-major, which is K by N and column-major.
using Kernel = cutlass::gemm::device::Gemm<half_t, RowMajor, half_t, ColumnMajor, half_t, RowMajor, float,
                                           cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80, BlockTile,
                                           WarpTile, Instruction, Epilogue, TileOrder, STAGES>;

class Gemm {
 public:
  Gemm(int m, int n, int k) : size_(m, n, k) {}

  void run(void* stream, const half_t* a, const half_t* b, half_t* c) const {
    const Kernel::Arguments arguments(size_, {a, size_.k()}, {b, size_.k()}, {c, size_.n()}, {c, size_.n()},
                                      {1.0F, 0.0F});
    check(Kernel::can_implement(arguments));
    check(Kernel()(arguments, nullptr, static_cast<cudaStream_t>(stream)));
  }

 private:
  static void check(cutlass::Status status) {
    if (status != cutlass::Status::kSuccess) throw std::runtime_error(cutlassGetStatusString(status));
  }

  cutlass::gemm::GemmCoord size_;
};
