// The baseline: cuBLASLt on 16-bit operands, as a host step.
#include <cublasLt.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>
#include <string>

#include "../../../parts/element.hpp"

namespace {

void check(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(std::string(action) + ": " + cublasLtGetStatusString(status));
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <class Handle, class Create, class... Args>
Owned<Handle> make(Create create, cublasStatus_t (*destroy)(Handle), Args... args) {
  Handle handle = nullptr;
  check(create(&handle, args...), "setting cuBLASLt up");
  return {handle, destroy};
}

// Loading cuBLASLt takes seconds, so it must outlast this object and those of the other variants.
bool keep_library_loaded() {
  Dl_info where{};
  return dladdr(reinterpret_cast<void*>(&cublasLtCreate), &where) != 0 &&
         dlopen(where.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) != nullptr;
}

}  // namespace

// C (m x n) = A (m x k) times B (n x k) transposed, all row-major, which is B^T A to a column-major library.
template <cudaDataType TYPE>
class Matmul {
 public:
  // `rank` picks among the heuristic's algorithms; past the last one it picks that.
  Matmul(int m, int n, int k, int rank, int workspace_bytes,
         cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT)
      : a_(layout(k, m)), b_(layout(k, n)), c_(layout(n, m)), workspace_bytes_(workspace_bytes) {
    keep_library_loaded();
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T, "transposing B");
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue, "choosing the epilogue");
    const auto wishes = make(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    const uint32_t in_fp32 = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    check(cublasLtMatmulPreferenceSetAttribute(wishes.get(), CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                               &in_fp32, sizeof in_fp32),
          "asking for fp32 sums");
    check(cublasLtMatmulPreferenceSetAttribute(wishes.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                               &workspace_bytes_, sizeof workspace_bytes_),
          "offering a workspace");
    std::array<cublasLtMatmulHeuristicResult_t, 8> found{};
    int count = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle_.get(), product_.get(), b_.get(), a_.get(), c_.get(),
                                         c_.get(), wishes.get(), found.size(), found.data(), &count),
          "choosing an algorithm");
    if (count == 0) throw std::runtime_error("cuBLASLt has no algorithm for this shape");
    algorithm_ = found.at(std::min(rank, count - 1)).algo;
  }

  void run(void* stream, const void* a, const void* b, void* c, void* workspace) {
    const float one = 1;
    const float zero = 0;
    check(
        cublasLtMatmul(handle_.get(), product_.get(), &one, b, b_.get(), a, a_.get(), &zero, c, c_.get(), c,
                       c_.get(), &algorithm_, workspace, workspace_bytes_, static_cast<cudaStream_t>(stream)),
        "cublasLtMatmul");
  }

 protected:
  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value, const char* action) {
    check(cublasLtMatmulDescSetAttribute(product_.get(), attribute, &value, sizeof value), action);
  }

 private:
  static Owned<cublasLtMatrixLayout_t> layout(int rows, int columns) {
    return make(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, TYPE, rows, columns, rows);
  }

  Owned<cublasLtHandle_t> handle_ = make(cublasLtCreate, cublasLtDestroy);
  Owned<cublasLtMatmulDesc_t> product_ =
      make(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  Owned<cublasLtMatrixLayout_t> a_, b_, c_;
  uint64_t workspace_bytes_;
  cublasLtMatmulAlgo_t algorithm_{};
};

// In the element type, with a value added to each column of C.
class BiasedMatmul : Matmul<tilebook::kF16 ? CUDA_R_16F : CUDA_R_16BF> {
 public:
  BiasedMatmul(int m, int n, int k, int rank, int workspace_bytes)
      : Matmul(m, n, k, rank, workspace_bytes, CUBLASLT_EPILOGUE_BIAS) {}

  void run(void* stream, const void* a, const void* b, const void* bias, void* c, void* workspace) {
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias, "giving the bias");
    Matmul::run(stream, a, b, c, workspace);
  }
};
