#include "decodelab/system/terminal.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

std::string AlignedTable(const std::vector<Strings>& rows, size_t left) {
  std::vector<size_t> widths(rows.at(0).size());
  for (const Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], Width(Printable(row[i])));
    }
  }
  std::string out;
  for (const Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string text = Printable(row[i]);
      const std::string padding(widths[i] - Width(text), ' ');
      out += fmt::format("{}{}{}  ", i < left ? "" : padding, text, i < left ? padding : "");
    }
    out.erase(out.find_last_not_of(' ') + 1) += '\n';
  }
  return out;
}

std::string Wrap(std::string_view text, size_t width, size_t hang) {
  std::string out;
  for (const std::string& whole : Split(text, '\n')) {
    const std::string shown = Printable(whole);
    const size_t indent = std::min(shown.size(), shown.find_first_not_of(' '));
    std::string line(indent, ' ');
    for (const std::string& word : Split(Trim(shown), ' ')) {
      if (!Trim(line).empty() && Width(line) + 1 + Width(word) > width) {
        out += std::exchange(line, std::string(indent + hang, ' ')) + '\n';
      }
      line += (Trim(line).empty() ? "" : " ") + word;
    }
    out += line + '\n';
  }
  out.pop_back();
  return out;
}

}  // namespace decodelab
