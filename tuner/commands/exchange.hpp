// What the commands that read and write other tuners' results share.
#pragma once

#include "tuner/commands/command.hpp"
#include "tuner/exchange/recording.hpp"

namespace tilebook {

/// `--op`, `--shape`, `--device`, `--layout`, `--cache` and `--family`; empty where they are not given.
Recorded read_place(const Arguments& arguments);

/// Says on standard error what the file held besides results.
void print_notes(const Recording& recording);

/// `tuner export --format t4`
std::string export_t4(const Arguments& arguments);

/// `tuner sweep --device replay:FILE`
int replay(const std::string& file, const Arguments& arguments);

}  // namespace tilebook
