#include <dlfcn.h>

// Writes the contexts in which it was made and run.
class NoteContext {
 public:
  explicit NoteContext(int /*n*/) { read(&made_in_); }

  void run(void* /*stream*/, void** y) const {
    y[0] = made_in_;
    read(&y[1]);
  }

 private:
  static void read(void** context) {
    reinterpret_cast<int (*)(void**)>(dlsym(RTLD_DEFAULT, "cuCtxGetCurrent"))(context);
  }

  void* made_in_ = nullptr;
};
