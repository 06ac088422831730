#include "decodelab/base/system/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

// The number of code points: every byte of UTF-8 that does not continue one.
size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

std::string WrapLine(const std::string& text, size_t width, size_t hang) {
  const size_t indent = std::min(text.size(), text.find_first_not_of(' '));
  std::string wrapped;
  std::string line(indent, ' ');
  for (const std::string& word : Split(Trim(text), ' ')) {
    if (Trim(line).empty()) {
      line += word;
    } else if (Width(line) + 1 + Width(word) <= width) {
      line += ' ' + word;
    } else {
      wrapped += line + '\n';
      line = std::string(indent + hang, ' ') + word;
    }
  }
  return wrapped + line;
}

constexpr std::string_view kColumnGap = "  ";

std::vector<size_t> ColumnWidths(const std::vector<Strings>& rows) {
  std::vector<size_t> widths(rows.at(0).size());
  for (const Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], Width(Printable(row[i])));
    }
  }
  return widths;
}

}  // namespace

size_t TerminalWidth() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return SIZE_MAX;
  return size.ws_col;
}

std::string AlignedTable(const std::vector<Strings>& rows, size_t left) {
  const std::vector<size_t> widths = ColumnWidths(rows);
  std::string out;
  for (const Strings& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string text = Printable(row[i]);
      const std::string padding(widths[i] - Width(text), ' ');
      line += i < left ? text + padding : padding + text;
      line += kColumnGap;
    }
    line.erase(line.find_last_not_of(' ') + 1);
    out += line + '\n';
  }
  return out;
}

std::string TableInParts(const std::vector<Strings>& rows, size_t keys, size_t width) {
  const std::vector<size_t> widths = ColumnWidths(rows);
  size_t width_of_keys = 0;
  for (size_t i = 0; i < keys; ++i) width_of_keys += widths[i] + kColumnGap.size();

  std::string out;
  size_t next = keys;
  do {
    std::vector<Strings> part;
    for (const Strings& row : rows) {
      part.emplace_back(row.begin(), row.begin() + static_cast<ptrdiff_t>(keys));
    }
    for (size_t used = width_of_keys; next < widths.size(); ++next) {
      const bool is_first = used == width_of_keys;
      if (!is_first && used + widths[next] > width) break;
      used += widths[next] + kColumnGap.size();
      for (size_t r = 0; r < rows.size(); ++r) part[r].push_back(rows[r][next]);
    }
    if (!out.empty()) out += '\n';
    out += AlignedTable(part, part[0].size());
  } while (next < widths.size());
  return out;
}

std::string Wrap(std::string_view text, size_t width, size_t hang) {
  std::string out;
  for (const std::string& line : Split(text, '\n')) {
    out += WrapLine(Printable(line), width, hang) + '\n';
  }
  out.pop_back();
  return out;
}

}  // namespace decodelab
