#include "reports/render/paths.hpp"

#include <algorithm>
#include <cctype>

namespace tilebook::reports {
namespace {

constexpr std::string_view kEnds = " \t\r\n\"'`:;,<>";

std::size_t end_of_word(std::string_view text, std::size_t from) {
  return std::min(text.find_first_of(kEnds, from), text.size());
}

// A slash that goes on from a name, as in `k/a.cu`, `../k` or `N/2`, starts none. A compiler's `-I/usr` does.
bool starts_path(std::string_view text, std::size_t at) {
  const std::string_view word = text.substr(at, end_of_word(text, at) - at);
  if (word.find('/', word.find_first_not_of('/')) == std::string_view::npos)
    return false;  // it names no folder
  if (at == 0 || kEnds.find(text[at - 1]) != std::string_view::npos ||
      std::string_view("([{=@").find(text[at - 1]) != std::string_view::npos)
    return true;
  if (text.substr(0, at).ends_with("‘")) return true;  // GCC's quote
  std::size_t start = at;
  while (start > 0 && std::isalpha(static_cast<unsigned char>(text[start - 1])) != 0) --start;
  return start > 0 && text[start - 1] == '-' &&
         (start == 1 || kEnds.find(text[start - 2]) != std::string_view::npos);
}

// A folder's name may have a few spaces, which shows when a slash follows them.
std::size_t end_of_path(std::string_view text, std::size_t start) {
  constexpr int kMostSpaces = 3;
  std::size_t end = end_of_word(text, start);
  std::size_t next = end;
  for (int spaces = 0; spaces < kMostSpaces && next < text.size() && text[next] == ' '; ++spaces) {
    const std::size_t first = next + 1;
    next = end_of_word(text, first);
    const std::size_t slash = text.substr(first, next - first).find('/');
    if (slash == std::string_view::npos) continue;
    if (starts_path(text, first + slash)) break;
    end = next;
    spaces = -1;
  }
  return end;
}

}  // namespace

std::string without_folders(std::string_view text) {
  std::string kept;
  std::size_t done = 0;
  for (std::size_t at = text.find('/'); at != std::string_view::npos; at = text.find('/', at + 1)) {
    if (!starts_path(text, at)) continue;
    const std::size_t last = text.rfind('/', end_of_path(text, at) - 1);
    kept.append(text.substr(done, at - done)).append("…");
    done = at = last;
  }
  return kept.append(text.substr(done));
}

std::string shareable_path(const std::filesystem::path& path) {
  const std::filesystem::path whole = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  const std::filesystem::path here = std::filesystem::current_path();
  const bool only_root_shared = std::distance(here.begin(), std::ranges::mismatch(here, whole).in1) <= 1;
  return only_root_shared ? whole.filename() : whole.lexically_relative(here);
}

}  // namespace tilebook::reports
