#ifdef TILEBOOK_WITH_CUDA
#include "runner/launch/cuda_driver.hpp"

#include <tilebook/error.hpp>

#include "runner/launch/library.hpp"

namespace tilebook {
namespace {

CudaDriver load_driver() {
  CudaDriver driver;
  try {
    const Library library = Library::find({"libcuda.so.1"});
#define TILEBOOK_TEXT(name) #name
#define TILEBOOK_BIND(name) library.bind(driver.name, TILEBOOK_TEXT(name));
    TILEBOOK_CUDA_FUNCTIONS(TILEBOOK_BIND)
    library.bind(driver.event_elapsed_time, "cuEventElapsedTime");
  } catch (const Error& error) {
    throw Error(std::string("no NVIDIA driver for CUDA 12 or later: ") + error.what());
  }
  driver.check(driver.cuInit(0), "starting the NVIDIA driver");
  return driver;
}

}  // namespace

void CudaDriver::check(CUresult result, const char* action) const {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  const char* text = nullptr;
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &text);
  throw Error(std::string(action) + ": " + (text != nullptr ? text : "unknown error") + " (" +
              (name != nullptr ? name : std::to_string(result)) + ")");
}

const CudaDriver& cuda_driver() {
  static const CudaDriver driver = load_driver();
  return driver;
}

}  // namespace tilebook
#endif
