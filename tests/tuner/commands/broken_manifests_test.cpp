// A manifest that cannot be read stops the commands on its own op, and no others.
#include <filesystem>

#include "support/toy.hpp"

namespace tilebook::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class BrokenManifests : public Toy {
 protected:
  BrokenManifests() { family("f", "1", ""); }

  static Ran variants(const std::string& op = "twice", const Words& more = {}) {
    return tuner(Words{"variants", "--arch", "cpu", "--shape", "8", "--op", op, "--kernels", "k"} + more);
  }
};

TEST_F(BrokenManifests, OneOfAnotherOpIsOnlyNamed) {
  const std::string op =
      "name = 'other'\ndims = ['N']\ntensor = [{ name = 'y', dtype = 'f32', shape = ['N'], output = true "
      "}]\n";
  const std::string family =
      "name = 'g'\nop = 'other'\nbackend = 'cpu'\nsource = 'op.toml'\nstep = [{ kernel = 'g' }]\n";
  for (const auto& [file, text] : {std::pair("op.toml", op + "colour = 1"),
                                   {"op.toml", "[[["},
                                   {"family.toml", family + "colour = 1"},
                                   {"family.toml", "[[["}}) {
    SCOPED_TRACE(text);
    write("k/other/op.toml", op);
    write("k/other/family.toml", family);
    ASSERT_THAT(variants("other"), Exits(0));
    write(std::string("k/other/") + file, text);
    const Ran ran = variants();
    EXPECT_EQ(ran.out, "f:V=1\n");
    EXPECT_THAT(ran.err,
                AllOf(HasSubstr("warning: a manifest is left out"), HasSubstr(std::string("other/") + file)));
    EXPECT_THAT(variants("other"), Refuses(std::string("other/") + file));
  }
}

TEST_F(BrokenManifests, OneOfTheOpItselfStopsTheCommand) {
  const std::string elsewhere = "[family.g]\nbase = '../k/f/family.toml'\naxes = [[[";
  for (const auto& [file, text] : {std::pair<std::string, std::string>("k/g/family.toml", "[[["),
                                   {"k/g/family.toml", "name = 'g'\nop = 'twcie'"},
                                   {"more/family.toml", "op = \"twice\"\n[[["},
                                   {"more/family.toml", elsewhere},
                                   {"more/op.toml", "name = 'twice'"}}) {
    SCOPED_TRACE(text);
    write(file, text);
    EXPECT_THAT(variants("twice", {file.substr(0, file.find('/'))}), Refuses(file));
    std::filesystem::remove(file);
  }
}

TEST_F(BrokenManifests, ItsFamilyIsNotTakenForDeleted) {
  std::filesystem::rename("k/f", "apart");
  const auto sweep_at = [](const char* shape) {
    return tuner({"sweep", "--op", "twice", "--kernels", "k", "apart", "--device", "cpu", "--cache", "warm",
                  "--shape", shape});
  };
  ASSERT_THAT(sweep_at("256"), Exits(0));
  const std::string query = "SELECT id FROM results WHERE shape = '256'";
  const Words before = rows(query);

  family("g", "1", "");
  for (const char* text : {"[[[", "name = 'f'\nop = 'twcie'"}) {
    write("apart/family.toml", text);
    for (const auto& [shape, status] : {std::pair("512", 1), {"256", 2}}) {
      const Ran ran = sweep_at(shape);
      EXPECT_THAT(ran, Exits(status));
      EXPECT_THAT(ran.err,
                  AllOf(HasSubstr("f may be in a broken manifest"), Not(HasSubstr("tuner withdraw"))));
    }
  }
  EXPECT_EQ(rows(query + " AND family = 'f'"), before);

  write("apart/family.toml", "name = 'unrelated'\n[[[");
  EXPECT_THAT(sweep_at("512").err, HasSubstr("today's source has no family f"));
}

}  // namespace
}  // namespace tilebook::test
