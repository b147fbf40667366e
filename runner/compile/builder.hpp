#pragma once

#include <future>
#include <map>
#include <memory>
#include <optional>

#include "db/store/records.hpp"
#include "runner/compile/dependencies.hpp"
#include "variants/manifest/family.hpp"

namespace tilebook {

/// All that makes one program, known without compiling.
struct BuildPlan {
  struct Unit {
    Step::Kind steps = Step::Kind::kernel;  // which of them it holds
    CompileJob job;
    std::string key;                      // in the cache
    const SourceTree* tree = nullptr;     // null for Triton
    std::shared_ptr<const Binary> ready;  // set if there is nothing to compile
  };

  Recipe recipe;
  Target target;
  std::vector<Unit> units;  // the kernels, then the host steps
  std::string hash;         // of the units and the recipe
  std::string source_hash;
  std::string code_hash;    // of the code, axes, options and recipe, whatever the compiler and the comments
  std::string own_hash;     // of the code alone, without Tilebook's headers
  std::string compiler;     // its version
  std::string why_invalid;  // why that version cannot build it; empty if it may
  std::string needs;        // `sms=132` if it is known to be right only on that many multiprocessors
};

struct Built {
  ProgramImage image;
  std::string error;           // what the compiler said, if it failed
  bool transient = false;      // that failure may be the machine's, as with a library that is not installed
  std::exception_ptr trouble;  // set if the machine is at fault
  std::string warnings;        // what the compiler said of the units that it did build, now or for the cache
  bool fits = true;            // if not, `error` says what it needs more of than the chip has
};

class TritonPlanner;

/// Makes programs from variants and routines. Call it from one thread.
class Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  BuildPlan plan(const Variant& variant, const Target& target, ShapeView shape);
  BuildPlan plan(const Routine& routine, const Target& target);

  /// Calls `done`, on any thread. A plan for `later` waits until there is no other.
  void start(const BuildPlan& plan, const std::function<void(Built)>& done, bool later = false);

  /// Builds these together and waits. Throws any trouble.
  std::vector<Built> build(const std::vector<const BuildPlan*>& plans);

  /// Builds each variant, a few ahead, and calls `visit` for each in turn on this thread.
  void build_each(const std::vector<Variant>& variants, const Target& target, ShapeView shape,
                  const std::function<void(const Variant&, const BuildPlan&, const Built&)>& visit);

  static bool is_cached(const BuildPlan& plan);

  int processes() const { return pool_.size(); }
  std::size_t compiled() const { return pool_.compiled(); }

 private:
  struct Sources {
    std::filesystem::path file;
    std::vector<std::filesystem::path> include;
    std::vector<std::string> axes;
    std::vector<Flag> flags;
  };

  std::future<Built> start(const BuildPlan& plan);
  bool hiprtc_knows(const std::string& arch);
  std::string compiler_for(const Target& target, const std::string& wanted);
  void add_unit(BuildPlan& plan, Step::Kind steps, const Sources& sources, CompileJob job,
                const Target& target);
  void continue_build(const std::shared_ptr<const BuildPlan>& plan, std::size_t next, Built built,
                      const std::function<void(Built)>& done, bool later);

  std::filesystem::path headers_;
  DependencyFinder dependencies_;
  std::unique_ptr<TritonPlanner> triton_;
  std::map<std::string, std::string> hip_compilers_;  // by architecture
  CompilePool pool_;                                  // last, so that its threads end first
};

/// A built program as a book keeps it.
StoredProgram to_stored(const BuildPlan& plan, const ProgramImage& image);

/// The line of a compiler's log that says what is wrong.
std::string first_error(std::string_view log);

}  // namespace tilebook
