// A host step: the constructor plans, untimed, and `run` puts the work on the stream.
#include <cublasLt.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <vector>

class Matmul {
 public:
  // cuBLASLt is column-major, so it computes transpose(c) = b * transpose(a).
  Matmul(int m, int n, int k, int algorithm, std::uint64_t scratch_bytes)
      : handle_(make(cublasLtCreate, cublasLtDestroy)),
        product_(make(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F)),
        a_(matrix(k, m)),
        b_(matrix(k, n)),
        c_(matrix(n, m)),
        scratch_bytes_(scratch_bytes) {
    const cublasOperation_t transpose = CUBLAS_OP_T;
    check(cublasLtMatmulDescSetAttribute(product_.get(), CUBLASLT_MATMUL_DESC_TRANSA, &transpose,
                                         sizeof transpose));
    const auto wishes = make(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
      check(cublasLtMatmulPreferenceSetAttribute(wishes.get(), name, &value, sizeof value));
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, scratch_bytes);
    // Partial sums that were rounded to FP16 would miss the op's tolerance.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});

    std::vector<cublasLtMatmulHeuristicResult_t> offers(algorithm + 1);
    int count = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle_.get(), product_.get(), b_.get(), a_.get(), c_.get(),
                                         c_.get(), wishes.get(), algorithm + 1, offers.data(), &count));
    if (count == 0) throw std::runtime_error("cuBLASLt has no algorithm for this shape");
    algorithm_ = offers[std::min(algorithm, count - 1)].algo;  // some shapes have fewer than the axis
  }

  void run(void* stream, const void* a, const void* b, void* c, void* scratch) {
    const float one = 1, zero = 0;
    check(cublasLtMatmul(handle_.get(), product_.get(), &one, b, b_.get(), a, a_.get(), &zero, c, c_.get(), c,
                         c_.get(), &algorithm_, scratch, scratch_bytes_, static_cast<cudaStream_t>(stream)));
  }

 private:
  template <class Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

  static void check(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasLtGetStatusString(status));
  }

  template <class Create, class Handle, class... Args>
  static Owned<Handle> make(Create create, cublasStatus_t (*destroy)(Handle), Args... args) {
    Handle handle = nullptr;
    check(create(&handle, args...));
    return {handle, destroy};
  }

  static Owned<cublasLtMatrixLayout_t> matrix(int rows, int columns) {
    return make(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, CUDA_R_16F, rows, columns, rows);
  }

  Owned<cublasLtHandle_t> handle_;
  Owned<cublasLtMatmulDesc_t> product_;
  Owned<cublasLtMatrixLayout_t> a_, b_, c_;
  std::uint64_t scratch_bytes_;
  cublasLtMatmulAlgo_t algorithm_{};
};
