#include <gtest/gtest.h>

#include <random>
#include <tilebook/error.hpp>

#include "tuner/exchange/recorded_space.hpp"

namespace tilebook {
namespace {

const std::string kCacheStart = R"({"device_name": "Card", "kernel_name": "blur", "problem_size": [64, 32],
"tune_params_keys": ["block", "mode"], "tune_params": {"block": [32, 64, 128], "mode": ["a", "b"]}, "cache": {
"32,a": {"block": 32, "mode": "a", "time": 0.5, "times": [0.25, 0.75], "GFLOP/s": Infinity},
"64,a": {"mode": "a", "block": 64, "time": "CompilationFailedConfig"},
"64,b": {"block": 64, "mode": "b", "time": "InvalidConfig"},
"128,b": {"block": 128, "mode": "b", "GFLOP/s": "RuntimeFailedConfig"})";

const std::string kT4 = R"({"results": [
{"configuration": {"block": 32, "mode": "a"}, "times": {}, "invalidity": "correct", "correctness": 1,
 "measurements": [{"name": "energy", "value": 9}, {"name": "time", "value": 0.0005, "unit": ""}]},
{"configuration": {"block": 64.0, "mode": "a"}, "times": {}, "invalidity": "compile", "correctness": 0},
{"configuration": {"block": 64, "mode": "b"}, "times": {}, "invalidity": "constraints", "correctness": 0},
{"configuration": {"block": 128, "mode": "b"}, "times": {}, "invalidity": "runtime", "correctness": 0}],
"metadata": {"timeunit": "seconds"}})";

const std::string kCsv =
    "block,mode,time_ms,status\n32,a,0.5,ok\n64,a,,compile_failed\n128,b,,runtime_failed\n";

/// The results, or the complaint.
std::string read(std::string_view text) try {
  std::string table;
  for (const Recorded& result : read_recording(TextFile("f", text)).results) {
    table += result.params() + " " + result.status + " " + std::to_string(result.time_us) + "; ";
  }
  return table;
} catch (const Error& error) {
  return error.what();
}

TEST(Recordings, EveryFormatGivesTheSameTable) {
  for (const std::string& text :
       {kCacheStart + "}}", kCacheStart + ",\n", kT4, kCsv,
        std::string("Blur on a card\nSTATUS;block;Time_us;mode\nOK;32.0;500,0;a\n\ncompile;64;;a\n;128;;b\n"),
        std::string(
            "#,mode,Time (ms),block,status,Remarks\n#1,a,0.5,32,ok,fast\n#2,a,,64,compile\n#3,b,,128\n"),
        format_t4(read_recording(TextFile("f", kCsv)).results)}) {
    EXPECT_EQ(read(text),
              "block=32,mode=a ok 500.000000; block=64,mode=a compile_error 0.000000; block=128,mode=b "
              "launch_error 0.000000; ")
        << text;
  }
}

TEST(Recordings, AColumnShowsItsDecimalMark) {
  for (const char* text : {"a,time_us\n1,\"1,250\"\n2,980.5\n", "a;time_us\n1;1.250\n2;980,5\n",
                           "a;time_ms\n1;1,250\n2;0,9805\n", "a,time_ms\n1,1.250\n2,0.9805\n",
                           "a,time_us\n1.0,\"1,250.0\"\n2,980.5\n"}) {
    EXPECT_EQ(read(text), "a=1 ok 1250.000000; a=2 ok 980.500000; ") << text;
  }
  EXPECT_EQ(read("a,b,time_ms\nTRUE,\"16,8\",0.5\n"), "a=true,b=16;8 ok 500.000000; ");
}

TEST(Recordings, ABooksOwnVariantsKeepTheirNames) {
  const Recording report = read_recording(TextFile("f", "params,time_us\n\"TILE=8,STAGES=2\",1\n"));
  EXPECT_EQ(read(format_t4(report.results)), "TILE=8,STAGES=2 ok 1.000000; ");
  Recorded foreign = read_recording(TextFile("f", "TILE,STAGES,time_us\n4,3,1\n")).results.at(0);
  EXPECT_EQ(foreign.params(), "STAGES=3,TILE=4");
  foreign.order_like(report.results.at(0));
  EXPECT_EQ(foreign.params(), "TILE=4,STAGES=3");
}

TEST(Recordings, T4KeepsWhereAResultBelongs) {
  Recording cache = read_recording(TextFile("f", kCacheStart + "}}"));
  EXPECT_EQ(cache.excluded, 1);
  cache.results[2].status = "crash";
  const std::vector<Recorded> again = read_recording(TextFile("f", format_t4(cache.results))).results;
  ASSERT_EQ(again.size(), 3);
  EXPECT_EQ(again[0].op + " " + again[0].shape + " " + again[0].device, "blur 64x32 Card");
  EXPECT_EQ(again[0].samples_us, (std::vector<double>{250, 750}));
  EXPECT_EQ(again[2].status, "crash");
}

TEST(Recordings, ComplaintsNameThePlace) {
  for (const auto& [text, complaint] : std::initializer_list<std::pair<std::string, std::string>>{
           {"a,time\n1,2\n", "a column time_ms"},
           {"a,time_ms\n1,2\n2,-1\n", "f:3: the time '-1'"},
           {"a,time_ms\n1,1e308\n", "f:2: a time is out of range"},
           {"a,time_ms\n\"1,024\",2\n", "f:2: '1,024' may mean"},
           {"a,time_ms,status\n1,2,fine\n", "f:2: unknown status 'fine'"},
           {"a,time_us\n1,\"1,250\"\n2,980\n", "f:2: '1,250' may mean 1.25 or 1250"},
           {"a;time_us\n1;1.250\n2;980\n", "f:2: '1.250' may mean 1.25 or 1250"},
           {"a,time_us\n\"1,000\",2\n", "f:2: '1,000' may mean 1 or 1000"},
           {"a,b,time_us\n1,#N/A,2\n", "f:2: '#N/A' is a spreadsheet's error"},
           {"a,a,time_us\n1,2,3\n", "f:2: 'a' is given twice"},
           {std::string(300, 'a') + ",time_us\n1,2\n", "longer than 256 bytes"},
           {R"({"1": {"BLOCK_SIZE_M": 16, "num_warps": 4}})", "a tuned JSON of vLLM"},
           {R"({"results": [7]})", "'7' under 'results' is no result"},
           {kCacheStart, "bad JSON"},
           {kCacheStart + R"(, "1": {"block": 1, "time": 2}}})", "result 5: it has no value for 'mode'"},
           {R"({"results": [{"configuration": {}, "invalidity": "correct"}]})", "result 1: its time"},
           {R"({"results": []})", "holds no result"},
           {R"({"ConfigurationSpace": {}})", "a T1 file"}}) {
    EXPECT_NE(read(text).find(complaint), std::string::npos) << text << "\ngave " << read(text);
  }
}

TEST(Recordings, LongCachesAreRead) {
  std::string text = kCacheStart;
  for (int i = 0; i < 25000; ++i)
    text += ",\"" + std::to_string(i) + R"(": {"block": 1, "mode": "a", "time": 1})";
  EXPECT_EQ(read_recording(TextFile("f", text + "}}")).results.size(), 25003);
}

TEST(Recordings, DamagedInputGivesResultsOrOneLine) {
  std::mt19937 random(2);
  const std::string seeds[] = {kCacheStart + "}}", kT4, kCsv};
  const char* const pieces[] = {"", "\"", "null", "[]", "{}", ",", "-1", "\n", "\\", "1e999", "\xFF"};
  for (int round = 0; round < 3000; ++round) {
    std::string text = seeds[round % std::size(seeds)];
    text.replace(random() % text.size(), random() % 8, pieces[random() % std::size(pieces)]);
    const std::string answer = read(text);
    ASSERT_TRUE(answer.starts_with("f:") ? answer.find('\n') == std::string::npos : answer.ends_with("; "))
        << text;
  }
}

TEST(RecordedSpace, HoldsJustTheRecordedConfigurations) {
  const Recording recording = read_recording(TextFile("f", kCsv));
  const RecordedSpace space = recorded_spaces(recording).at(0);
  EXPECT_EQ(space.size(), 3);
  EXPECT_EQ(space.axes()[0].values, (std::vector<std::int64_t>{32, 64, 128}));
  EXPECT_FALSE(space.axes()[1].ordered);
  EXPECT_EQ(space.at({0, 0}).time_us, 500);
  EXPECT_FALSE(space.contains({0, 1}));

  Recording mixed = recording;
  mixed.results[1].shape = "8";
  EXPECT_THROW(recorded_spaces(mixed), Error);
}

}  // namespace
}  // namespace tilebook
