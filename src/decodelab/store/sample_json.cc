#include "decodelab/store/sample_json.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace decodelab {
namespace {

constexpr std::array<std::string_view, 3> kFinishNames{"length", "eos", "stop"};

// JSON has no infinity, so a token of probability zero is written as null.
double Logprob(const Json& json) { return json.is_null() ? -INFINITY : json.get<double>(); }

std::vector<double> Logprobs(const Json& list) {
  std::vector<double> logprobs;
  logprobs.reserve(list.size());
  for (const Json& value : list) logprobs.push_back(Logprob(value));
  return logprobs;
}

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
  for (const auto& [name, values] : sample.token_records) {
    record["token_" + name] =
        name == "rank" ? Json(std::vector<int>(values.begin(), values.end())) : Json(values);
  }
  if (sample.token_top_logprobs) record["token_top_logprobs"] = *sample.token_top_logprobs;
}

Sample SampleFromJson(const Json& record) {
  Sample sample;
  sample.text = record.at("text");
  record.at("tokens").get_to(sample.tokens);
  if (std::ranges::any_of(sample.tokens, [](Token t) { return t < 0 || t > 1 << 24; })) {
    Refuse("a token id is out of range");
  }
  const auto* finish = std::ranges::find(kFinishNames, record.at("finish").get<std::string>());
  if (finish == kFinishNames.end()) Refuse("finish must be length, eos or stop");
  sample.finish = static_cast<Finish>(finish - kFinishNames.begin());
  sample.model_logprob = Logprob(record.at("model_logprob"));
  sample.sampler_logprob = Logprob(record.at("sampler_logprob"));
  if (record.contains("gumbel")) sample.gumbel = record["gumbel"].get<double>();
  constexpr std::string_view kPrefix = "token_";
  for (const auto& [key, values] : record.items()) {
    if (key == "token_model_logprobs") {
      sample.token_model_logprobs = Logprobs(values);
    } else if (key == "token_sampler_logprobs") {
      sample.token_sampler_logprobs = Logprobs(values);
    } else if (key == "token_top_logprobs") {
      sample.token_top_logprobs = values.get<std::vector<TopLogprobs>>();
    } else if (key.starts_with(kPrefix)) {
      sample.token_records[key.substr(kPrefix.size())] = Logprobs(values);
    }
  }
  return sample;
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
