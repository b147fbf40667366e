#include "tuner/shapes/model_types.hpp"

#include "support/sandbox.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

class ModelTypes : public Sandbox {};

TEST_F(ModelTypes, AgreeWithTransformers) {
  const char* probe =
      "from importlib.metadata import version as v; v('torch'); "
      "assert tuple(map(int, v('transformers').split('.')[:2])) >= (5, 17)";
  for (const char* python : {TILEBOOK_SOURCE_DIR "/.tools/torch/bin/python3", "python3"}) {
    if (run({"env", python, "-c", probe}).status != 0) continue;
    const Words script = {"env", python, TILEBOOK_SOURCE_DIR "/tests/tuner/shapes/model_types_test.py",
                          tuner_path()};
    EXPECT_THAT(run(script + model_types()), Exits(0));
    return;
  }
  GTEST_SKIP() << "there is no Transformers 5.17 or later; `scripts/setup test` fetches it with conda";
}

TEST_F(ModelTypes, AreAllInTheManual) {
  const std::string manual = read_file(TILEBOOK_SOURCE_DIR "/docs/shapes.md");
  for (const std::string& type : model_types())
    EXPECT_NE(manual.find("`" + type + "`"), std::string::npos) << type;
}

}  // namespace
}  // namespace tilebook::test
