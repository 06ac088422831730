#include "decodelab/results/store/sample_json.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace decodelab {
namespace {

constexpr std::array<std::string_view, 4> kFinishNames{"length", "eos", "stop", "failed"};

constexpr std::array<std::pair<const char*, std::optional<size_t> Sample::*>, 4> kCounts{
    {{"forced_tokens", &Sample::forced_tokens},
     {"fork_position", &Sample::fork_position},
     {"opening_length", &Sample::opening_length},
     {"choice_index", &Sample::choice_index}}};

// JSON has no infinity, so a token of probability zero is written as null.
double Logprob(const Json& json) { return json.is_null() ? -INFINITY : json.get<double>(); }

std::optional<double> FindLogprob(const Json& record, const char* key) {
  if (!record.contains(key)) return std::nullopt;
  return Logprob(record[key]);
}

std::vector<double> Numbers(const Json& list, double for_null) {
  std::vector<double> numbers;
  numbers.reserve(list.size());
  for (const Json& value : list) {
    numbers.push_back(value.is_null() ? for_null : value.get<double>());
  }
  return numbers;
}

std::vector<double> Logprobs(const Json& list) { return Numbers(list, -INFINITY); }

}  // namespace

void AddSampleFields(const Sample& sample, Json& record) {
  record["text"] = sample.text;
  record["tokens"] = sample.tokens;
  record["finish"] = kFinishNames[static_cast<size_t>(sample.finish)];
  record["model_logprob"] = sample.model_logprob;
  record["sampler_logprob"] = sample.sampler_logprob;
  record["token_model_logprobs"] = sample.token_model_logprobs;
  record["token_sampler_logprobs"] = sample.token_sampler_logprobs;
  if (sample.gumbel) record["gumbel"] = *sample.gumbel;
  if (sample.log_target) record["log_target"] = *sample.log_target;
  if (sample.log_weight) record["log_weight"] = *sample.log_weight;
  for (const auto& [name, count] : kCounts) {
    if (const std::optional<size_t>& value = sample.*count) record[name] = *value;
  }
  for (const auto& [name, values] : sample.token_records) {
    record["token_" + name] =
        name == "rank" ? Json(std::vector<int>(values.begin(), values.end())) : Json(values);
  }
  if (sample.token_top_logprobs) record["token_top_logprobs"] = *sample.token_top_logprobs;
  if (sample.token_sampler_top) record["token_sampler_top"] = *sample.token_sampler_top;
  if (sample.token_other_top) record["token_other_top"] = *sample.token_other_top;
}

Sample SampleFromJson(const Json& record, bool has_target) {
  Sample sample;
  sample.text = record.at("text");
  record.at("tokens").get_to(sample.tokens);
  if (std::ranges::any_of(sample.tokens, [](Token t) { return t < 0 || t > 1 << 24; })) {
    Refuse("a token id is out of range");
  }
  const auto* finish = std::ranges::find(kFinishNames, record.at("finish").get<std::string>());
  if (finish == kFinishNames.end()) Refuse("finish must be length, eos, stop or failed");
  sample.finish = static_cast<Finish>(finish - kFinishNames.begin());
  sample.model_logprob = Logprob(record.at("model_logprob"));
  sample.sampler_logprob = Logprob(record.at("sampler_logprob"));
  if (record.contains("gumbel")) sample.gumbel = record["gumbel"].get<double>();
  if (has_target) {
    sample.log_target = FindLogprob(record, "log_target");
    sample.log_weight = FindLogprob(record, "log_weight");
  }
  for (const auto& [name, count] : kCounts) {
    // In an earlier folder, a scorer may have had the name. Its values are floats.
    const auto found = record.find(name);
    if (found != record.end() && found->is_number_integer()) sample.*count = found->get<size_t>();
  }
  constexpr std::string_view kPrefix = "token_";
  for (const auto& [key, values] : record.items()) {
    if (key == "token_model_logprobs") {
      sample.token_model_logprobs = Logprobs(values);
    } else if (key == "token_sampler_logprobs") {
      sample.token_sampler_logprobs = Logprobs(values);
    } else if (key == "token_top_logprobs") {
      sample.token_top_logprobs = values.get<std::vector<TopLogprobs>>();
    } else if (key == "token_sampler_top") {
      sample.token_sampler_top = values.get<std::vector<TopLogprobs>>();
    } else if (key == "token_other_top") {
      sample.token_other_top = values.get<std::vector<TopLogprobs>>();
    } else if (key == "token_kl") {
      sample.token_records["kl"] = Numbers(values, INFINITY);
    } else if (key.starts_with(kPrefix)) {
      sample.token_records[key.substr(kPrefix.size())] = Logprobs(values);
    }
  }
  return sample;
}

void AddOutcomeFields(const SearchOutcome& outcome, Json& record) {
  if (outcome.out_of_rows || outcome.log_upper_bound) record["out_of_rows"] = outcome.out_of_rows;
  if (outcome.log_lower_bound) record["log_lower_bound"] = *outcome.log_lower_bound;
  if (outcome.log_upper_bound) record["log_upper_bound"] = *outcome.log_upper_bound;
  if (outcome.drawn_tokens) record["drawn_tokens"] = *outcome.drawn_tokens;
}

SearchOutcome OutcomeFromJson(const Json& record) {
  SearchOutcome outcome{record.value("out_of_rows", false), FindLogprob(record, "log_lower_bound"),
                        FindLogprob(record, "log_upper_bound")};
  if (record.contains("drawn_tokens")) outcome.drawn_tokens = record["drawn_tokens"].get<int64_t>();
  return outcome;
}

Strings TargetFields() {
  return {"log_target",      "log_weight",      "out_of_rows",
          "log_lower_bound", "log_upper_bound", "drawn_tokens"};
}

Strings ReferencesFromJson(const Json& record) {
  const auto found = record.find("reference");
  if (found == record.end()) return {};
  if (found->is_array()) return found->get<Strings>();
  return {found->get<std::string>()};
}

Json SettingsToJson(const Settings& settings) {
  Json json = Json::object();
  for (const auto& [name, value] : settings.values()) json[name] = ToJson(value);
  return json;
}

Settings SettingsFromJson(const Json& json) {
  Settings settings;
  for (const auto& [name, value] : json.items()) settings.Set(name, ValueFromJson(value));
  return settings;
}

}  // namespace decodelab
