// Finds the command, parses its options and prints help.
#include <fmt/core.h>

#include <algorithm>
#include <boost/program_options.hpp>
#include <csignal>
#include <sstream>

#include "db/format/sqlite.hpp"
#include "runner/measure/worker.hpp"
#include "runner/process/system.hpp"
#include "tuner/commands/command_table.hpp"
#include "tuner/text/output.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

namespace po = boost::program_options;

std::map<std::string, Command>& commands() {
  static std::map<std::string, Command> all;
  return all;
}

void print_overview(std::FILE* out) {
  fmt::print(out,
             "Tilebook finds the fastest variant of a kernel for each shape, and keeps it in a book.\n\n"
             "usage: tuner COMMAND [OPTIONS]\n\n");
  for (const auto& [name, command] : commands()) fmt::print(out, "  {:<10}{}\n", name, command.summary);
  fmt::print(out, "\n`tuner COMMAND --help` lists a command's options.\n\nexample:\n  tuner sweep {}\n",
             commands().at("sweep").example);
}

int run_command(const Command& command, const std::vector<std::string>& words) {
  po::options_description described("options", 110, 70);
  for (const Option& option : command.options) {
    if (option.value.empty()) {
      described.add_options()(option.name.c_str(), option.help.c_str());
    } else {
      auto* value = po::value<std::vector<std::string>>()->value_name(option.value);
      described.add_options()(option.name.c_str(),
                              option.value.ends_with("...") ? value->multitoken() : value,
                              option.help.c_str());
    }
  }
  described.add_options()("help,h", "show this help");

  std::map<std::string, std::vector<std::string>> values;
  const int style = po::command_line_style::unix_style & ~po::command_line_style::allow_guessing;
  for (const po::option& given :
       po::command_line_parser(words).options(described).style(style).run().options) {
    const auto option = std::ranges::find(command.options, given.string_key, &Option::name);
    if (option != command.options.end() && values.contains(option->name) && !option->value.ends_with("...")) {
      throw Error(fmt::format("--{} is given twice", option->name));
    }
    if (given.string_key.empty() && !command.takes_words)
      throw po::error("unexpected " + quote(given.value.front()));
    std::ranges::copy(given.value, std::back_inserter(values[given.string_key]));
  }
  if (!values.contains("help")) return command.run(Arguments(std::move(values)));

  std::ostringstream table;
  table << described;
  fmt::print("tuner {0}: {1}\n\nusage: tuner {0} {2}\n\n{3}\nexample:\n  tuner {0} {4}\n", command.name,
             command.summary, command.usage, table.str(), command.example);
  return kDone;
}

int dispatch(const std::vector<std::string>& words) {
  if (words.empty()) {
    print_overview(stderr);
    return kBadUsage;
  }
  if (words[0] == "help" && words.size() > 1) return dispatch({words[1], "--help"});
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    print_overview(stdout);
    return kDone;
  }
  if (words[0] == "--version") {
    fmt::print("Tilebook {}\n", TILEBOOK_VERSION);
    return kDone;
  }
  const auto command = commands().find(words[0]);
  if (command == commands().end())
    throw Error(fmt::format("unknown command {}; `tuner --help` lists them", quote(words[0])));
  try {
    return run_command(command->second, {words.begin() + 1, words.end()});
  } catch (const po::error& error) {
    throw Error(fmt::format("{}; see `tuner {} --help`", error.what(), words[0]));
  }
}

// Even after Ctrl-C it waits a moment, so that the last results get past another sweep's commit.
bool wait_for_book(const char* path, double seconds) {
  constexpr double kMoment = 0.5;
  constexpr double kLongest = 600;
  static bool said = false;
  if (seconds > kMoment && !std::exchange(said, true))
    std::fprintf(stderr, "waiting for another program, which has locked %s\n", path);
  return seconds < (interrupt_signal() != 0 ? kMoment : kLongest);
}

int interrupted() {
  std::fputs("tuner: interrupted; the same command goes on from here\n", stderr);
  return 128 + interrupt_signal();
}

}  // namespace

Registration::Registration(Command command) {
  const std::string name = command.name;
  commands().emplace(name, std::move(command));
}

const Command& find_command(const std::string& name) { return commands().at(name); }

int run_tuner(const std::vector<std::string>& words) {
  std::signal(SIGXFSZ, SIG_IGN);  // a file past its size limit is then a failed write, as on a full disk
  sql::set_wait_handler(wait_for_book);
  try {
    const int status = dispatch(words);
    flush_output();
    return status;
  } catch (const Interrupted&) {
    return interrupted();
  } catch (const std::exception& error) {
    if (interrupt_signal() != 0) return interrupted();
    std::string message = error.what();
    if (dynamic_cast<const NoReference*>(&error) == nullptr) std::ranges::replace(message, '\n', ' ');
    std::fprintf(stderr, "tuner: %s\n", message.c_str());
    return kBadUsage;
  }
}

}  // namespace tilebook
