#include "decodelab/experiment/prompts/text_columns.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "decodelab/api/pattern.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"

namespace decodelab {
namespace {

// A column with more distinct values than this is no setting.
constexpr size_t kMostLevels = 64;
constexpr size_t kMostColumns = 10000;

// These three take a name in lower case.

bool IsNamedLikeSetting(std::string_view name) {
  static const Pattern kSetting(
      R"((?x) ^(?: model (?:[_ ](?:id|name))? | method | decoder | sampler | strategy | filter
        | temp | temperature | top_[kp] | min_p | typical_p | epsilon_cutoff | eta_cutoff
        | do_sample | num_beams | beam_width | repetition_penalty | max_(?:new_)?tokens )\z)",
      "column");
  return kSetting.FoundIn(name);
}

// pandas saves its index under no name, and reads that back as "Unnamed: 0".
bool IsNamedLikeId(std::string_view name) {
  static const Pattern kId(R"(^(?:(?:.*[_ ])?(?:id|idx|index)|repeat|epoch|unnamed: \d+|)$)",
                           "column");
  return kId.FoundIn(name);
}

// Such a column counts the draws of a set, or scores them, so it differs within every set.
bool IsNamedLikeDraw(std::string_view name) {
  static const Pattern kDraw(R"((?x) (?:^|[_ ]) (?: seed | run | sample | draw | trial | attempt
        | rollout | score | reward | rating | label | grade )\z)",
                             "column");
  return kDraw.FoundIn(name);
}

// As pandas, R and spreadsheets write a value that is missing or could not be computed.
bool IsMissingValue(const Json& value) {
  static const Pattern kMissing(
      R"((?i)^\s*(?:|-|#?n/?a|#[a-z/0]+[!?]|<na>|nan|none|null|-?inf)\s*\z)", "column");
  return value.is_null() || (value.is_string() && kMissing.FoundIn(value.get<std::string>()));
}

// `mark` is the decimal mark. The other of the point and the comma may group thousands.
std::optional<double> NumberWithMark(std::string_view text, char mark) {
  static const Pattern kGrouped(
      R"(^[-+]?[1-9]\d{0,2}([,' \x{A0}\x{202F}])\d{3}(?:\1\d{3})*(?:\.\d+)?\z)", "column");
  static const Pattern kGroupMark(R"([,' \x{A0}\x{202F}])", "column");
  std::string number = ReplaceAll(Trim(text), "−", "-");
  for (char& c : number) {
    if (c == '.' || c == ',') c = c == mark ? '.' : ',';
  }
  if (!kGrouped.FoundIn(number)) return ParseNumber(number);
  while (const std::optional<Pattern::Match> found = kGroupMark.Find(number)) {
    number.erase(found->begin, found->end - found->begin);
  }
  return ParseNumber(number);
}

std::optional<double> NumberOrTruth(const Json& value, char mark) {
  if (value.is_number()) return value.get<double>();
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_string()) return std::nullopt;
  const std::string word = Lowercase(Trim(value.get_ref<const std::string&>()));
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  return NumberWithMark(word, mark);
}

// Whether the values are whole numbers that count from 0 or from 1, as the draws of a set do. True
// and false count as 1 and 0.
bool CountsDraws(const Strings& levels) {
  std::set<double> numbers;
  for (const std::string& level : levels) {
    const std::optional<double> number = NumberOrTruth(level, '.');
    if (!number || *number < 0 || *number != std::floor(*number)) return false;
    numbers.insert(*number);
  }
  return *numbers.begin() <= 1 &&
         *numbers.rbegin() - *numbers.begin() + 1 == static_cast<double>(numbers.size());
}

// For each set, the levels that its texts have in a column, sorted and with repeats.
std::vector<std::vector<uint8_t>> LevelsOfSets(const std::vector<Text>& texts,
                                               const std::vector<uint8_t>& level_of_text) {
  std::vector<std::vector<uint8_t>> sets;
  for (size_t i = 0; i < texts.size(); ++i) {
    if (i == 0 || texts[i].set() != texts[i - 1].set()) sets.emplace_back();
    const size_t number = texts[i].number;
    sets.back().push_back(number < level_of_text.size() ? level_of_text[number] : 0);
  }
  for (std::vector<uint8_t>& levels : sets) std::ranges::sort(levels);
  return sets;
}

}  // namespace

TextColumns::Column& TextColumns::ColumnNamed(std::string_view key) {
  if (const auto known = columns_.find(key); known != columns_.end()) return known->second;
  const std::string name = Lowercase(key);
  const bool has_meaning = parts_.contains(name);
  const bool is_setting = IsNamedLikeSetting(Split(name, '.').back());
  const bool is_id = IsNamedLikeId(name);
  return columns_[std::string(key)] = {
             .may_be_metric = !has_meaning && !is_setting && !is_id && !settings_.contains(name),
             .may_be_setting = !has_meaning && (is_setting || (!is_id && !IsNamedLikeDraw(name))),
             .is_named_like_setting = is_setting};
}

void TextColumns::AddNumber(const Json& value, const Record& record, Column& column) const {
  // A long text is no number, and reading it as one would take most of the time.
  constexpr size_t kMostNumberBytes = 64;
  const bool is_long =
      value.is_string() && value.get_ref<const std::string&>().size() > kMostNumberBytes;
  if (!is_long && IsMissingValue(value)) return;
  const auto read = [&](Reading& reading, char mark) {
    const std::optional<double> number = is_long ? std::nullopt : NumberOrTruth(value, mark);
    if (reading.first_failure.empty() && number) reading.numbers.emplace_back(texts_, *number);
    if (reading.first_failure.empty() && !number) reading = {.first_failure = record.place};
    return number;
  };
  const std::optional<double> with_point = read(column.with_point, '.');
  const std::optional<double> with_comma = read(column.with_comma, ',');
  ++column.values;
  if (!with_point && !with_comma) return;
  ++column.numbers;
  if (!value.is_string()) return;
  const auto& text = value.get_ref<const std::string&>();
  if (column.first_comma.empty() && text.find(',') != std::string::npos) {
    column.first_comma = fmt::format("{}: {}", record.place, text);
  }
  if (record.syntax != Record::kTable &&
      text.find_first_not_of("-0123456789") == std::string::npos) {
    ++column.quoted_whole_numbers;
  }
}

void TextColumns::AddLevel(const Json& value, Column& column) const {
  if (!column.may_be_setting || value.is_structured() || value.is_null()) return;
  const uint32_t level =
      column.levels.Number(value.is_string() ? value.get<std::string>() : DumpJson(value));
  column.may_be_setting = level < kMostLevels;
  column.level_of_text.resize(texts_ + 1);
  column.level_of_text.back() = static_cast<uint8_t>(level + 1);
}

void TextColumns::Add(const TextFields& text) {
  for (const auto& [key, value] : text.record.fields.get_ref<const Json::object_t&>()) {
    Column& column = ColumnNamed(Trim(key));
    if (column.may_be_metric) AddNumber(text.Own(value), text.record, column);
    AddLevel(text.Own(value), column);
    if (!value.is_object()) continue;
    // Logs often gather their settings in one field, as in params.temperature.
    for (const auto& [inner_key, inner] : value.get_ref<const Json::object_t&>()) {
      if (!IsNamedLikeSetting(Lowercase(inner_key))) continue;
      AddLevel(inner, ColumnNamed(fmt::format("{}.{}", key, inner_key)));
    }
  }
  if (columns_.size() > kMostColumns) {
    Refuse("{}: the file has more than the limit of {} columns", text.record.place, kMostColumns);
  }
  ++texts_;
}

void TextColumns::RefuseIfPooled(const std::vector<Text>& texts, const std::string& file,
                                 const Strings& cell_fields) const {
  Strings splitting;
  Strings varying;
  for (const auto& [name, column] : columns_) {
    if (!column.may_be_setting || column.levels.list.empty()) continue;
    const std::vector<std::vector<uint8_t>> sets = LevelsOfSets(texts, column.level_of_text);
    // A failed request may lack its settings, so a missing value is no level of its own.
    const auto is_split = [](const std::vector<uint8_t>& levels) {
      const auto first_given = std::ranges::upper_bound(levels, 0);
      return first_given != levels.end() && *first_given != levels.back();
    };
    const size_t split_sets = std::ranges::count_if(sets, is_split);
    if (split_sets == 0) continue;
    if (column.is_named_like_setting) {
      (2 * split_sets > sets.size() ? splitting : varying).push_back(name);
      continue;
    }
    // Under any other name it may be a mark or a score, which is not the same in every set. In a
    // tiny file, though, scores can agree by chance.
    const size_t fewest_sets = column.numbers > 0 ? 3 : 2;
    const bool is_alike = std::ranges::count(sets, sets[0]) == std::ssize(sets);
    if (is_alike && sets.size() >= fewest_sets && !CountsDraws(column.levels.list)) {
      splitting.push_back(name);
    }
  }

  const Strings& names = splitting.empty() ? varying : splitting;
  if (names.empty()) return;
  Strings suggested = cell_fields;
  suggested.insert(suggested.end(), names.begin(), names.end());
  const std::string argument = ShellQuote(fmt::format("cell_field={}", fmt::join(suggested, ",")));
  if (!splitting.empty()) {
    Refuse(
        "{}: each prompt has texts that differ in {}, which would be pooled in one set. To compare "
        "them, add {}; to pool them, remove that column",
        file, fmt::join(names, " and "), argument);
  }
  Warn(fmt::format("{}: texts that differ in {} are pooled in one cell; to compare them, add {}",
                   file, fmt::join(names, " and "), argument));
}

std::map<std::string, std::vector<double>> TextColumns::Metrics() const {
  std::map<std::string, std::vector<double>> metrics;
  for (const auto& [name, column] : columns_) {
    // In JSON, a column of such texts as "12" holds answers or labels.
    if (column.numbers == column.quoted_whole_numbers) continue;
    const Reading& reading =
        column.with_point.first_failure.empty() ? column.with_point : column.with_comma;
    if (!reading.first_failure.empty()) {
      if (2 * column.numbers < column.values) continue;
      Warn(
          fmt::format("{}: '{}' is not a number here, as it is in most records, so it is no metric",
                      column.with_point.first_failure, name));
      continue;
    }
    if (!column.first_comma.empty() && column.with_comma.first_failure.empty() &&
        column.with_comma.numbers != reading.numbers) {
      Warn(fmt::format(
          "{} may have a decimal comma or a thousands separator, so '{}' is no metric; write its "
          "numbers with a decimal point, and with no separator",
          column.first_comma, name));
      continue;
    }
    if (column.values < texts_) {
      Warn(fmt::format("'{}' is missing for {} of {}, so its metric describes only the others",
                       name, texts_ - column.values, Count(texts_, "text")));
    }
    std::vector<double>& values = metrics[name];
    values.assign(texts_, NAN);
    for (const auto& [text, number] : reading.numbers) values[text] = number;
  }
  return metrics;
}

}  // namespace decodelab
