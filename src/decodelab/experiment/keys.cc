#include "decodelab/experiment/keys.h"

#include <algorithm>
#include <map>

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/json_schema_key.h"
#include "decodelab/experiment/others.h"
#include "decodelab/experiment/prompt_keys.h"

namespace decodelab {

namespace {

// A setting or a scorer becomes a column, so it cannot have the name of one that is always there.
void CheckIsNoColumn(std::string_view kind, const std::string& name) {
  constexpr std::string_view kFixedColumns =
      "cell prompt_id repeat index text tokens finish model_logprob sampler_logprob gumbel "
      "model_rows metric value mean sd n ci_low ci_high difference p_value p_adjusted quantity "
      "estimator forced_tokens fork_position opening_length choice_index";
  if (name.starts_with("token_") || std::ranges::count(Words(kFixedColumns), name) > 0) {
    Refuse("the {0} '{1}' has the name of a column of the results; rename it, as my_{1}", kind,
           name);
  }
}

}  // namespace

std::vector<Setting> AnswerKeys() {
  return {option::kAnswer, option::kAnswerMatch, option::kAnswerType, option::kThinkingEnd};
}

std::vector<Setting> TaskKeys() {
  std::vector<Setting> keys = AnswerKeys();
  keys.insert(keys.end(), {option::kCorrectBy, option::kAt, option::kSelect, option::kSelectBy,
                           option::kVoteWeight, option::kUntilLead, option::kBy, option::kJudge,
                           option::kShow, option::kQuestion});
  return keys;
}

Keys::Keys(const Registry& registry) : registry_(registry) {
  using namespace option;  // NOLINT(google-build-using-namespace)
  const auto structure = [](const char* name, const char* help) {
    return Key{{name, std::string(), help}, Key::kStructure};
  };
  Setting strategy = kStrategy;
  for (const Strategy& each : registry.strategies()) strategy.choices.push_back(each.name);
  keys_ = {
      {kName, Key::kExperiment},
      structure("include", "Files to start from; later ones and this file win."),
      {option::kFormatVersion, Key::kExperiment},
      {kPlugins, Key::kExperiment},
      {.setting = kModel, .in_fingerprint = false},
      {.setting = kTokenizer, .in_fingerprint = false},
      {kPrecision},
      {kKvPrecision},
      structure(kOthers,
                "Name: the model, precision or prompt of another context to mix or compare with."),
      {.setting = kMix, .transform = true, .in_fingerprint = false, .mapping = true},
      {.setting = kMixType, .transform = true, .parameter_of = std::string(kMix.name)},
      {.setting = kMixFloor, .transform = true},
      {.setting = kCompareWith, .in_fingerprint = false},
      {.setting = kPrompts, .in_fingerprint = false, .column_only_if_swept = true},
      {kPromptField, Key::kExperiment},
      {kReferenceField, Key::kExperiment},
      {kIdField, Key::kExperiment},
      {kTextField, Key::kExperiment},
      {kCellField, Key::kExperiment},
      {kRecordsField, Key::kExperiment},
      {kColumns, Key::kExperiment},
      {kEncoding, Key::kExperiment},
      {kLimit, Key::kExperiment},
      {.setting = kTruncate, .in_fingerprint = false},
      {.setting = kTemplate,
       .in_fingerprint = false,
       .column_only_if_swept = true,
       .shapes_prompt = true},
      {.setting = kChat, .in_fingerprint = false, .shapes_prompt = true},
      {.setting = kSystem,
       .in_fingerprint = false,
       .column_only_if_swept = true,
       .shapes_prompt = true,
       .only_for_chats = true},
      {.setting = kChatVariables,
       .in_fingerprint = false,
       .shapes_prompt = true,
       .only_for_chats = true,
       .mapping = true},
      {.setting = kChatDate,
       .in_fingerprint = false,
       .shapes_prompt = true,
       .only_for_chats = true},
      {kSeed},
      {.setting = kRepeats, .in_fingerprint = false, .column_only_if_swept = true},
      {strategy},
      {kSamples},
      {kBeamWidth},
      {kMaxNewTokens},
      {kStopAtEos},
      {kStop},
      {.setting = kThinkingBudget, .transform = true},
      {.setting = kForce, .transform = true, .parameter_of = std::string(kThinkingBudget.name)},
      {.setting = kAnswerBudget,
       .transform = true,
       .parameter_of = std::string(kThinkingBudget.name)}};
  for (const Constraint& constraint : registry.constraints()) {
    for (const Setting& setting : constraint.settings) {
      const std::string& first = constraint.settings[0].name;
      const bool is_parameter = constraint.first_is_switch && setting.name != first;
      Add({.setting = setting, .target = true, .parameter_of = is_parameter ? first : ""});
    }
  }
  Add({.setting = kPower, .target = true});
  Add({.setting = kMaskFirst, .in_fingerprint = false, .column_only_if_swept = true});
  for (const Transform& transform : registry.transforms()) {
    Add({.setting = transform.setting, .transform = true});
    for (const Setting& parameter : transform.parameters) {
      Add({.setting = parameter, .transform = true, .parameter_of = transform.setting.name});
    }
  }
  Add({.setting = kTransformOrder, .transform = true});
  for (const Strategy& each : registry.strategies()) {
    for (const Setting& setting : each.settings) {
      Key key{.setting = setting, .strategies = {each.name}};
      if (setting == kForks) {
        key.parameter_of = kForkAt.name;
        key.only_with = "entropy";
      }
      Add(std::move(key));
    }
  }
  Add({kRecord});
  Add(structure("events", "Name: regular expression. Each one's probability is estimated."));
  Add({kNgramUnit, Key::kExperiment});
  for (const Setting& setting : TaskKeys()) Add({setting, Key::kExperiment});
  Add(structure("sweep", "A grid of settings, or a list of grids; with zip and exclude."));
  Add(structure("baseline", "The settings of the cells that others are compared with."));
  for (const SampleScorer& scorer : registry.scorers()) CheckIsNoColumn("scorer", scorer.name);
}

void Keys::Add(Key key) {
  const std::string& name = key.setting.name;
  CheckIsNoColumn("setting", name);
  const auto earlier =
      std::ranges::find_if(keys_, [&](const Key& other) { return other.setting.name == name; });
  if (earlier == keys_.end() && name != "zip" && name != "exclude") {
    keys_.push_back(std::move(key));
    return;
  }
  // Strategies may share a setting, if they declare it alike.
  const bool is_shared = earlier != keys_.end() && earlier->setting == key.setting &&
                         !earlier->strategies.empty() && !key.strategies.empty();
  if (!is_shared) {
    Refuse("a plug-in has the setting '{0}', but that key is taken; rename it, as my_{0}", name);
  }
  earlier->strategies.push_back(key.strategies[0]);
}

const Key* Keys::Lookup(std::string_view name) const {
  const auto it = std::ranges::find_if(keys_, [&](const Key& k) { return k.setting.name == name; });
  return it == keys_.end() ? nullptr : &*it;
}

const Key& Keys::Find(std::string_view name) const {
  if (const Key* key = Lookup(name)) return *key;
  static const std::map<std::string_view, std::string_view> kAdvice{
      {"num_beams", "write beam_width, with strategy: beam or stochastic_beam"},
      {"num_return_sequences", "write samples"},
      {"do_sample", "write strategy: ancestral to sample, or strategy: greedy"},
      {"max_length", "write max_new_tokens, which does not count the prompt"},
      {"min_length", "write min_new_tokens, which does not count the prompt"},
      {"stop_strings", "write stop"},
      {"regex", "write constraint"},
      {"guided_regex", "write constraint"},
      {"guided_json", "write json_schema"},
      {"response_format", "write json_schema"},
      {"max_thinking_tokens", "write thinking_budget"},
      {"target_delimiter", "write choices_delimiter"},
      {"system_prompt", "write system, with chat: true"},
      {"apply_chat_template", "write chat"},
      {"chat_template_kwargs", "write chat_variables"},
      {"enable_thinking", "it is a variable of the chat template, so it goes in chat_variables"},
      {"messages", "it is a field of a record, as in prompts: [{messages: [...]}]"},
      {"guidance_scale",
       "write a prompt under `others`, and give it the weight 1 - scale in `mix`"},
      {"dtype", "write precision"},
      {"torch_dtype", "write precision"},
      {"kv_cache_dtype", "write kv_precision"},
      {"device_memory", "it says how to compute, so it is the flag --device-memory"},
      {"threads", "it says how to compute, so it is the flag --threads"},
      {"device", "it says how to compute, so it is the flag --device"},
      {"backend", "it says how to compute, so it is the flag --backend"},
      {"memory", "it says how to compute, so it is the flag --memory"},
      {"folders", "`analyze` joined those folders, and decodes nothing; run their own experiments"},
      {"out", "it is the flag --out"}};
  const std::string_view holder = name.substr(0, name.find('.'));
  if (const Key* key = Lookup(holder); key != nullptr && key->mapping) {
    const std::string_view entry = name.substr(holder.size() + 1);
    Refuse(
        "unknown key '{0}'; write {1}: {{{2}: a}}, or to sweep it, {1}: [{{{2}: a}}, {{{2}: b}}]",
        name, holder, entry);
  }
  Strings names;
  for (const Key& key : keys_) names.push_back(key.setting.name);
  const auto advice = kAdvice.find(name);
  Refuse("unknown key '{}'; {}", name,
         advice != kAdvice.end() ? advice->second : Suggest(name, names, "settings"));
}

const Key& Keys::Find(const Yaml& entry) const {
  return *At(entry.place, [&] { return &Find(entry.key); });
}

FieldNames ReadFieldNames(const Yaml& mapping) {
  return {.prompt = ReadOption(option::kPromptField, mapping),
          .reference = ReadOption(option::kReferenceField, mapping),
          .id = ReadOption(option::kIdField, mapping),
          .text = ReadOption(option::kTextField, mapping),
          .cell = ReadOption(option::kCellField, mapping),
          .file = {.encoding = ReadOption(option::kEncoding, mapping),
                   .columns = ReadOption(option::kColumns, mapping),
                   .records_field = ReadOption(option::kRecordsField, mapping)}};
}

Value ReadValue(const Setting& setting, const Yaml& node) {
  // A sentence may well hold a #, and a stop string or a pattern may start with one. After any
  // other value it starts a comment.
  const bool is_prose =
      setting.name == option::kTemplate.name || setting.name == option::kSystem.name ||
      setting.name == option::kQuestion.name || setting.name == option::kForce.name;
  if (is_prose || (setting.free_text && node.kind == Yaml::kNull)) node.RefuseIfCutByComment();
  if (node.kind == Yaml::kNull) return setting.fallback;
  if (node.kind == Yaml::kList && std::holds_alternative<Strings>(setting.fallback)) {
    Strings list;
    for (const Yaml& item : node.items) list.push_back(item.Text("an item of " + setting.name));
    return At(node.place, [&] { return CheckValue(setting, list); });
  }
  const std::string& text = node.Text(setting.name);
  return At(node.place, [&] { return ParseValue(setting, text); });
}

Value Keys::Read(const Key& key, const Yaml& node) const {
  if (key.setting.name == option::kStrategy.name && node.kind == Yaml::kScalar) {
    return At(node.place, [&] { return registry_.FindStrategy(node.text).name; });
  }
  if (key.setting.name == option::kMix.name) return ReadMix(node);
  if (key.setting == option::kJsonSchema) return ReadJsonSchema(node, fs::current_path());
  if (key.setting == option::kForce || key.setting == option::kDistinctUntil ||
      key.setting == option::kChoicesDelimiter) {
    WarnOfUnreadLineBreak(key.setting.name, node);
  }
  return key.shapes_prompt ? ReadPromptKey(key, node) : ReadValue(key.setting, node);
}

}  // namespace decodelab
