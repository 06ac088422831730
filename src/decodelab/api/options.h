// The settings that all strategies share. A strategy's own are declared in its file.
// The transforms are implemented in decoding/transforms/.
#pragma once

#include <cstdint>
#include <string>

#include "decodelab/api/settings.h"

namespace decodelab::option {

inline const Option<std::string> kStrategy{"strategy", "ancestral", "How sequences are chosen."};
inline const Option<int64_t> kSamples{
    "samples", 4, "Sequences returned; follows beam_width if only that is set.", {1, 65536}};
inline const Option<int64_t> kBeamWidth{
    "beam_width", 4, "Sequences kept alive; follows samples if only that is set.", {1, 65536}};
inline const Option<int64_t> kMaxNewTokens{
    "max_new_tokens",
    32,
    "The most tokens in a continuation; in a chat, by default 2048 or what the context leaves.",
    {0, 1e6}};
inline const Option<int64_t> kSeed{"seed", 0, "The seed of all random choices.", {.min = 0}};
inline const Option<bool> kStopAtEos{"stop_at_eos", true,
                                     "End a sequence at any of the model's end tokens."};
inline const Option<Strings> kStop{
    .name = "stop",
    .fallback = {},
    .help = "End a sequence at the token that completes one of these strings.",
    .free_text = true};
inline const Option<Strings> kRecord{
    "record",
    {},
    "Extras to save: entropy, rank, top_logprobs, prompt_logprobs, a model's output."};
inline const Option<Strings> kTransformOrder{
    "transform_order", {}, "Transforms to apply first, in this order; the others follow."};

// These belong to one strategy each, but planning or the analysis reads them too.
inline const Option<std::string> kDistinctUntil{
    .name = "distinct_until",
    .fallback = "",
    .help = "Draws only the openings without replacement: so many tokens, or up to this text."};
inline const Option<std::string> kForkAt{
    .name = "fork_at",
    .fallback = "sentence",
    .help = "Where the trace forks: each sentence, each line, every N tokens, or by entropy."};
inline const Option<int64_t> kForks{
    .name = "forks",
    .fallback = 8,
    .help = "Under fork_at: entropy, at how many of the most uncertain tokens the trace forks.",
    .range = {1, 65536}};
inline const Option<std::string> kChoicesField{
    .name = "choices_field",
    .fallback = "choices",
    .help =
        "The field or path that lists a record's choices, or their columns, with commas between.",
    .free_text = true};
inline const Option<std::string> kChoicesDelimiter{
    .name = "choices_delimiter",
    .fallback = " ",
    .help = "Goes between a plain prompt and a choice, unless either has white space there.",
    .free_text = true};

// These two belong to the model: a LanguageModel takes them when it is loaded.
inline const Option<std::string> kPrecision{
    .name = "precision",
    .fallback = "float32",
    .help =
        "The numbers in the model's products; int16 is quicker on a CPU, and bfloat16 on a GPU.",
    .choices = {"float32", "int16", "bfloat16"}};
inline const Option<std::string> kKvPrecision{
    .name = "kv_precision",
    .fallback = "auto",
    .help =
        "The numbers in the cache of keys and values; float16 halves its memory, and is quicker.",
    .choices = {"auto", "float32", "float16"}};

// What the model is given, where that is more than the prompt's own text.
inline const Option<std::string> kTemplate{
    .name = "template",
    .fallback = "",
    .help = "Builds the prompt from a record's fields, as in \"Q: {question}\"; {{ is a brace.",
    .free_text = true};
inline const Option<bool> kChat{
    .name = "chat",
    .fallback = false,
    .help = "Makes the prompt a user's message in the model's chat template."};
inline const Option<std::string> kSystem{.name = "system",
                                         .fallback = "",
                                         .help = "The system message that starts a chat.",
                                         .free_text = true};
// In Settings, its value is the text of a JSON object.
inline const Option<std::string> kChatVariables{
    .name = "chat_variables",
    .fallback = "",
    .help = "The chat template's own variables, as in {enable_thinking: false}."};
inline const Option<std::string> kChatDate{
    .name = "chat_date",
    .fallback = "2025-01-01",
    .help = "The day that a chat template takes for today, so that its prompts repeat."};

// Both `mix` and `compare_with` name entries of an experiment's `others`. In Settings, the value of
// `mix` is the text of a JSON object.
inline const Option<std::string> kMix{
    .name = "mix",
    .fallback = "",
    .help =
        "Weights of `others`, as in {small: -0.5}; the cell's own model has what they leave of 1."};
inline const Option<std::string> kMixType{
    .name = "mix_type",
    .fallback = "geometric",
    .help = "Whether a mix adds log-probabilities, or probabilities.",
    .choices = {"geometric", "arithmetic"}};
inline const Option<double> kMixFloor{
    .name = "mix_floor",
    .fallback = 0,
    .help = "Keeps tokens with at least this share of the top probability under `model` alone.",
    .range = {0, 1}};
inline const Option<std::string> kCompareWith{
    .name = "compare_with",
    .fallback = "",
    .help = "One of `others`, from which the divergence at each position is measured."};

// How a text's answer is read. They belong to the analysis, and to a cell only if its strategy
// needs answers while it decodes.
inline const Option<std::string> kAnswer{
    .name = "answer",
    .fallback = "",
    .help = "A pattern whose first group, else its match, is a text's answer.",
    .free_text = true};
inline const Option<std::string> kAnswerMatch{
    .name = "answer_match",
    .fallback = "auto",
    .help = "Which answer of a text counts; auto prefers one that is boxed or announced.",
    .choices = {"auto", "first", "last"}};
inline const Option<std::string> kAnswerType{
    .name = "answer_type",
    .fallback = "auto",
    .help = "How answers are found and compared; auto chooses by the references.",
    .choices = {"auto", "text", "number", "choice", "math", "exact"}};
inline const Option<std::string> kThinkingEnd{
    .name = "thinking_end",
    .fallback = "</think>",
    .help = "The text that ends a model's thought. Answers are read after it.",
    .free_text = true};

// A cell with a thinking_budget is also decoded with `thinking_end`.
inline const Option<int64_t> kThinkingBudget{
    .name = "thinking_budget",
    .fallback = -1,
    .help = "After this many tokens with no thinking_end, `force` is written; -1 is no limit.",
    .range = {-1, 1e6}};
inline const Option<std::string> kForce{
    .name = "force",
    .fallback = "",
    .help =
        "What a thinking_budget writes; by default a line break, thinking_end and a blank line.",
    .free_text = true};
inline const Option<int64_t> kAnswerBudget{
    .name = "answer_budget",
    .fallback = 0,
    .help = "Ends a sequence this many tokens after the text of `force`; 0 is no limit.",
    .range = {0, 1e6}};

// A cell's target: its distribution of whole sequences, raised to a power, on the allowed texts.
inline const Option<std::string> kConstraint{
    .name = "constraint",
    .fallback = "",
    .help = "A pattern that the whole text must match; {name} is a field of the record.",
    .free_text = true};
inline const Option<std::string> kForbid{.name = "forbid",
                                         .fallback = "",
                                         .help = "A pattern that the text must not contain.",
                                         .free_text = true};
// In Settings, its value is the text of the schema.
inline const Option<std::string> kJsonSchema{
    .name = "json_schema",
    .fallback = "",
    .help = "A JSON Schema that the whole text must fit, as a mapping or a file."};
inline const Option<double> kPower{.name = "power",
                                   .fallback = 1,
                                   .help = "Raises each sequence's probability to this power.",
                                   .range = {1, 1e6}};
inline const Option<bool> kMaskFirst{
    .name = "mask_first",
    .fallback = true,
    .help =
        "Step by step, a constraint masks before truncation; false measures against the target."};

// Transforms, each off at its default. decoding/transforms/ declares the others, and gives their
// order.
inline const Option<double> kRepetitionPenalty{
    "repetition_penalty",
    1,
    "Divides the positive logits, and multiplies the negative ones, of tokens already seen.",
    {1e-6, 1e6}};
inline const Option<int64_t> kNoRepeatNgramSize{
    "no_repeat_ngram_size", 0, "Bans tokens that would repeat an n-gram of this size.", {.min = 0}};
inline const Option<int64_t> kMinNewTokens{
    "min_new_tokens", 0, "Bans end-of-text until this many tokens are generated.", {.min = 0}};
inline const Option<double> kTemperature{
    "temperature", 1, "Divides the logits; 0 puts all mass on the likeliest token.", {0, 1e30}};
inline const Option<double> kTopH{
    "top_h", 0, "Keeps the likeliest tokens within this share of the top 100's entropy.", {0, 1}};
inline const Option<int64_t> kTopK{"top_k", 0, "Keeps the k likeliest tokens.", {.min = 0}};
inline const Option<double> kTopP{"top_p",
                                  1,
                                  "Keeps the fewest likeliest tokens whose mass reaches p.",
                                  {.min = 0, .max = 1, .open_min = true}};
inline const Option<double> kMinP{
    "min_p", 0, "Keeps tokens with at least this share of the top probability.", {0, 1}};
inline const Option<double> kTypicalP{
    "typical_p",
    1,
    "Keeps the tokens whose surprise is nearest the entropy, until their mass reaches p.",
    {.min = 0, .max = 1, .open_min = true}};
inline const Option<double> kEpsilonCutoff{"epsilon_cutoff",
                                           0,
                                           "Keeps tokens with at least this probability.",
                                           {.min = 0, .max = 1, .open_max = true}};
inline const Option<double> kEtaCutoff{
    "eta_cutoff",
    0,
    "Keeps tokens with probability at least min(eta, sqrt(eta) exp(-entropy)).",
    {.min = 0, .max = 1, .open_max = true}};
inline const Option<double> kTopNSigma{
    "top_n_sigma", 0, "Keeps logits within n standard deviations of the largest.", {.min = 0}};

}  // namespace decodelab::option
