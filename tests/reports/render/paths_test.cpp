#include "reports/render/paths.hpp"

#include "support/sandbox.hpp"

namespace tilebook::test {
namespace {

using reports::shareable_path;
using reports::without_folders;

TEST(Paths, LoseTheirFoldersWhereverCompilersPutThem) {
  EXPECT_EQ(without_folders("/home/ann/k/a.cu(7): error: see /opt/cuda/b.h:3"),
            "…/a.cu(7): error: see …/b.h:3");
  EXPECT_EQ(without_folders("from \"/home/Ann Lee/My Big Project/a.cu\", line 2"), "from \"…/a.cu\", line 2");
  EXPECT_EQ(without_folders("cc -I/home/ann/include --sysroot=/x/y /tmp/b/a.o -L/opt/lib"),
            "cc -I…/include --sysroot=…/y …/a.o -L…/lib");
  EXPECT_EQ(without_folders("cannot open ‘/home/ann/a.h’ (/home/ann/b.h)"), "cannot open ‘…/a.h’ (…/b.h)");
}

TEST(Paths, OtherSlashesStay) {
  for (const char* text :
       {"k/tiled/a.cu:3", "../k/a.cu", "K // 32 / 2", "n/2/3", "x; // a note", "/* a */", "/", ""})
    EXPECT_EQ(without_folders(text), text);
}

class ShareablePaths : public Sandbox {};

TEST_F(ShareablePaths, NeverLeadThroughTheRoot) {
  EXPECT_EQ(shareable_path(std::filesystem::absolute("k/op")), "k/op");
  EXPECT_EQ(shareable_path("../k"), "../k");
  EXPECT_EQ(shareable_path("/elsewhere/ann/k"), "k");
}

}  // namespace
}  // namespace tilebook::test
